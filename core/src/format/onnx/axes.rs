//! Names for the dynamic axes of stages' ports, so that a user can give each a size.

use hashbrown::{HashMap, HashSet};

use crate::graph::{Dim, Graph, Type, ValueId, ValueView};

/// The names that one split has made up. Each stands for the same length in all stages.
pub(super) struct AxisNames {
    /// The names in the model's inputs.
    given: HashSet<String>,
    made: HashMap<Length, Dim>,
    /// For each stem, the last number that was put after it.
    numbers: HashMap<String, usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum Length {
    Inferred(Dim),
    /// An axis that is not known to equal any other.
    Axis(ValueId, usize),
}

impl AxisNames {
    pub(super) fn new(graph: &Graph) -> Self {
        let lengths = graph.inputs().flat_map(|input| input.ty().lengths());
        let named = lengths.filter(|length| matches!(length, Dim::Symbolic(it) if it.name().is_some()));
        Self { given: named.map(Dim::to_string).collect(), made: HashMap::new(), numbers: HashMap::new() }
    }

    /// The type that is `safe` to declare for `port`, with a plain name for each dynamic axis.
    pub(super) fn complete(&mut self, port: ValueView<'_>, safe: &Type) -> Type {
        let mut axes = port.ty().lengths().iter().enumerate();
        safe.map_dims(&mut |dim| match axes.next() {
            _ if dim.fixed().is_some() || self.given.contains(&dim.to_string()) => dim.clone(),
            Some((_, length @ Dim::Symbolic(_))) => self.name(Length::Inferred(length.clone()), length),
            // The items of a sequence may differ, so only a tensor's unknown axis is one length.
            Some((axis, length)) if safe.rank().is_some() => self.name(Length::Axis(port.id(), axis), length),
            _ => Dim::Unknown,
        })
    }

    /// A name such as `dim_1`, or `batch_1` for a length that has lost `batch` to another.
    fn name(&mut self, length: Length, inferred: &Dim) -> Dim {
        let make = || {
            let stem = self.given.get(&inferred.to_string()).map_or("dim", String::as_str);
            let number = self.numbers.entry_ref(stem).or_default();
            loop {
                *number += 1;
                let name = format!("{stem}_{number}");
                if !self.given.contains(&name) {
                    return Dim::named(&name);
                }
            }
        };
        self.made.entry(length).or_insert_with(make).clone()
    }
}
