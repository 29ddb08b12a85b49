//! Values that are not tensors with elements of fixed size.

use std::any::Any;
use std::sync::Arc;

use super::Array;
use crate::property::HookError;

/// [`Strings`], a sequence, map or optional that has [`items`], or a value that is private to the backend
/// whose kernel made it.
pub type Opaque = Arc<dyn Any + Send + Sync>;

/// A tensor of strings, which travels as an [`Opaque`] value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strings {
    /// The length of each axis.
    pub dims: Vec<i64>,
    /// The elements, in row-major order.
    pub elements: Vec<String>,
}

impl From<Strings> for Array {
    fn from(strings: Strings) -> Self {
        Self::from(Arc::new(strings) as Opaque)
    }
}

/// Copies of the items of a sequence, or of the keys and values of a map. An empty optional has none.
pub fn items(opaque: &Opaque) -> Result<Vec<Array>, HookError> {
    opaque.downcast_ref::<Container>().ok_or("the value is no sequence, map or optional")?.0.items()
}

/// A sequence, map or empty optional, which stays in the memory of the host that made it.
pub struct Container(Box<dyn Contents>);

/// A host's own form of a [`Container`].
pub trait Contents: Any + Send + Sync {
    /// See [`items`].
    fn items(&self) -> Result<Vec<Array>, HookError>;
}

impl Container {
    /// A value whose [`items`] are those of `contents`.
    pub fn wrap(contents: impl Contents) -> Opaque {
        Arc::new(Self(Box::new(contents)))
    }

    /// What was wrapped, if `opaque` is a container of a `T`.
    pub fn contents<T: Contents>(opaque: &Opaque) -> Option<&T> {
        (&*opaque.downcast_ref::<Self>()?.0 as &dyn Any).downcast_ref()
    }
}
