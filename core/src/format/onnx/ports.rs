//! What a piece of a model declares for its inputs and outputs.
//!
//! ONNX's checker and ONNX Runtime reason from declarations, and not as inference does. They take lengths of
//! one name for equal, and work out lengths that the kernels do not give. A piece must not lead them there.

use hashbrown::{HashMap, HashSet};

use crate::graph::{Dim, Graph, Type, ValueId, ValueView};
use crate::infer::is_disputed;

/// Gives each port of one piece a type that is safe to declare.
pub(super) struct PortTypes {
    /// For each name, the length that has it in this piece.
    owners: HashMap<String, Dim>,
    /// The values from which a disputed length is computed.
    disputed_sources: HashSet<ValueId>,
}

impl PortTypes {
    pub(super) fn new(piece: &Graph) -> Self {
        let mut sources = HashSet::new();
        for node in piece.nodes().rev() {
            let holds_dispute = is_disputed(node) || node.inner_nodes().any(is_disputed);
            if holds_dispute || node.results().any(|value| sources.contains(&value.id())) {
                sources.extend(node.reads().map(ValueId::from));
            }
        }
        Self { owners: HashMap::new(), disputed_sources: sources }
    }

    /// Notes a type that the piece declares as it is.
    pub(super) fn reserve(&mut self, ty: &Type) {
        ty.map_dims(&mut |dim| self.claim(dim, dim));
    }

    /// The type of a port of the piece, without the lengths that could mislead.
    pub(super) fn of(&mut self, port: ValueView<'_>) -> Type {
        let hides_numbers = port.producer().is_none() && self.disputed_sources.contains(&port.id());
        port.ty().map_dims(&mut |dim| match dim {
            Dim::Fixed(_) if hides_numbers => Dim::Unknown,
            _ => self.claim(dim, dim),
        })
    }

    /// The type that the file has `declared` for a value inside the piece, without the names that other
    /// lengths have taken.
    pub(super) fn inner(&mut self, declared: &Type, inferred: &Type) -> Type {
        let mut lengths = inferred.lengths().iter();
        declared.map_dims(&mut |name| match lengths.next() {
            Some(length) => self.claim(name, length),
            None => name.clone(),
        })
    }

    /// `name`, unless it stands for another length than `length` already.
    fn claim(&mut self, name: &Dim, length: &Dim) -> Dim {
        let Dim::Symbolic(symbolic) = name else { return name.clone() };
        let owner = self.owners.entry(symbolic.to_string()).or_insert_with(|| length.clone());
        if owner == length { name.clone() } else { Dim::Unknown }
    }
}
