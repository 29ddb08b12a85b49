//! What a graph stores once and refers to by number, so that its nodes and values are plain data.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::{Deref, DerefMut, Index};
use std::sync::{Arc, LazyLock, OnceLock};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::ids::TensorId;
use super::{Dim, Id, Op, Tensor, Type};

/// Distinct items, numbered in order of first use.
#[derive(Clone, Debug)]
pub(super) struct Interned<I, T> {
    items: Vec<T>,
    ids: HashTable<I>,
    hasher: DefaultHashBuilder,
}

impl<I: Id, T: Clone + Hash + Interchangeable> Interned<I, T> {
    #[inline]
    pub(super) fn intern(&mut self, item: &T) -> I {
        let Self { items, ids, hasher } = self;
        let hash = hasher.hash_one(item);
        if let Some(&id) = ids.find(hash, |id| items[id.index()].is_interchangeable(item)) {
            return id;
        }
        let id = I::from_index(items.len());
        items.push(item.clone());
        *ids.insert_unique(hash, id, |id| hasher.hash_one(&items[id.index()])).get()
    }

    pub(super) fn items(&self) -> &[T] {
        &self.items
    }
}

impl<I, T> Default for Interned<I, T> {
    fn default() -> Self {
        Self { items: Vec::new(), ids: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

/// Keeps the items' positions. They are not found again, which only costs a repeat.
impl<I, T> From<Vec<T>> for Interned<I, T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, ..Self::default() }
    }
}

impl<I: Id, T> Index<I> for Interned<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.items[id.index()]
    }
}

/// Stricter than equality, which overlooks that one copy of a length may have tighter bounds than another.
pub(super) trait Interchangeable {
    fn is_interchangeable(&self, other: &Self) -> bool;
}

impl Interchangeable for Op {
    #[inline]
    fn is_interchangeable(&self, other: &Self) -> bool {
        self == other
    }
}

impl Interchangeable for Arc<[Dim]> {
    #[inline]
    fn is_interchangeable(&self, other: &Self) -> bool {
        self == other && Dim::have_same_bounds(self, other)
    }
}

impl Interchangeable for Type {
    #[inline]
    fn is_interchangeable(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|ty| ty.innermost().dims().unwrap_or_default());
        self == other && Dim::have_same_bounds(ours, theirs)
    }
}

/// A table that a mirrored graph copies only when it is first read, or when the graph is cloned.
#[derive(Debug)]
pub(super) enum Deferred<T> {
    Ready(T),
    Later(LazyLock<T, Fetch<T>>),
}

/// Makes a pool of a mirrored graph.
pub(super) type Fetch<T> = Box<dyn FnOnce() -> T + Send>;

impl<T> Deferred<T> {
    pub(super) fn later(fetch: Fetch<T>) -> Self {
        Self::Later(LazyLock::new(fetch))
    }
}

impl<T> Deref for Deferred<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        match self {
            Self::Ready(pool) => pool,
            Self::Later(pool) => pool,
        }
    }
}

impl<T> DerefMut for Deferred<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        match self {
            Self::Ready(pool) => pool,
            Self::Later(pool) => pool,
        }
    }
}

impl<T: Clone> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self::Ready(T::clone(self))
    }
}

impl<T: Default> Default for Deferred<T> {
    fn default() -> Self {
        Self::Ready(T::default())
    }
}

/// The constants of a graph.
pub(super) enum Tensors {
    /// Shared with copies of the graph, until one of them changes the list.
    Own(Arc<Vec<Tensor>>),
    /// Those of a mirrored graph, each fetched when it is first used.
    Foreign(Deferred<Vec<OnceLock<Tensor>>>, Box<dyn Fn(usize) -> Tensor + Send + Sync>),
}

impl Tensors {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Own(tensors) => tensors.len(),
            Self::Foreign(slots, _) => slots.len(),
        }
    }

    pub(super) fn shared(&self) -> Arc<Vec<Tensor>> {
        match self {
            Self::Own(tensors) => tensors.clone(),
            Self::Foreign(..) => Arc::new((0..self.len()).map(|i| self[Id::from_index(i)].clone()).collect()),
        }
    }

    pub(super) fn push(&mut self, tensor: Tensor) -> TensorId {
        let id = TensorId::from_index(self.len());
        self.edit().push(tensor);
        id
    }

    pub(super) fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.edit().truncate(len);
        }
    }

    fn edit(&mut self) -> &mut Vec<Tensor> {
        let Self::Own(tensors) = self else { unreachable!("a mirrored graph is only read or cloned") };
        Arc::make_mut(tensors)
    }
}

/// Fetches every foreign tensor, since a clone may outlive what they come from.
impl Clone for Tensors {
    fn clone(&self) -> Self {
        Self::Own(self.shared())
    }
}

impl Default for Tensors {
    fn default() -> Self {
        Self::Own(Arc::default())
    }
}

impl Index<TensorId> for Tensors {
    type Output = Tensor;

    #[inline]
    fn index(&self, id: TensorId) -> &Tensor {
        match self {
            Self::Own(tensors) => &tensors[id.index()],
            Self::Foreign(slots, fetch) => slots[id.index()].get_or_init(|| fetch(id.index())),
        }
    }
}

impl fmt::Debug for Tensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tensors", self.len())
    }
}
