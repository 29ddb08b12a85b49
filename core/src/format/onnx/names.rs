//! The names under which values and partitions are written.

use std::borrow::Cow;

use hashbrown::{HashMap, HashSet};

use crate::graph::{Graph, Model, NodeView, Source, ValueId, ValueView};

const PARTITION: &str = "partition_";

/// Makes names that nothing in a model has.
pub(super) struct Namer<'m> {
    model: &'m Model,
    /// Gathered on first use, since most models need no new name for a value.
    values: Option<HashSet<Cow<'m, str>>>,
    suffix: usize,
    /// The names of nodes and operators that look like those of partitions.
    partitions: HashSet<&'m str>,
    next_partition: usize,
}

impl<'m> Namer<'m> {
    pub(super) fn new(model: &'m Model) -> Self {
        let nodes = model.graph().with_bodies().flat_map(Graph::all_nodes);
        let functions = model.functions().iter().map(|function| function.op.name());
        let names = nodes.flat_map(|node| [node.name(), node.op().name()]).chain(functions);
        let partitions = names.filter(|name| name.starts_with(PARTITION)).collect();
        Self { model, values: None, suffix: 0, partitions, next_partition: 0 }
    }

    /// A name for both the function of a partition and the node that calls it.
    pub(super) fn partition(&mut self) -> String {
        loop {
            let name = format!("{PARTITION}{}", self.next_partition);
            self.next_partition += 1;
            if !self.partitions.contains(name.as_str()) {
                return name;
            }
        }
    }

    /// A name for a value: `hint` itself, if that is free.
    pub(super) fn value(&mut self, hint: &str) -> String {
        let taken = self.values.get_or_insert_with(|| {
            let functions = self.model.functions().iter().map(|function| &function.graph);
            let graphs = functions.chain([self.model.graph()]).flat_map(Graph::with_bodies);
            let named = graphs.flat_map(Graph::all_values).filter(|value| !value.has_generated_name());
            named.map(ValueView::name).chain([""]).map(Cow::Borrowed).collect()
        });
        let mut name = hint.to_owned();
        while !taken.insert(name.clone().into()) {
            self.suffix += 1;
            name = format!("{hint}_{}", self.suffix);
        }
        name
    }
}

/// The values of one graph that are not written under their own names.
pub(super) struct Renames(HashMap<ValueId, String>);

impl Renames {
    /// Names the values of `graph`. A body's `captures` have the names of their outer values.
    pub(super) fn new(
        graph: &Graph,
        captures: &[&str],
        outer: Option<&Scope<'_>>,
        namer: &mut Namer<'_>,
    ) -> Self {
        let captured = graph.captures().zip(captures).filter(|(value, name)| value.name() != **name);
        let mut renames: HashMap<_, _> = captured.map(|(value, &name)| (value.id(), name.into())).collect();
        let captures: HashSet<_> = captures.iter().copied().collect();
        for value in graph.all_values() {
            // A body may reuse the name of an outer value only if that comes later, and nodes do move.
            let needs_name = match value.source() {
                Source::Capture => false,
                _ if value.has_generated_name() => true,
                Source::Input | Source::Initializer => captures.contains(value.name()),
                Source::Node(_) => outer.is_some_and(|outer| outer.sees(value.name())),
            };
            if needs_name {
                renames.insert(value.id(), namer.value(value.name()));
            }
        }
        Self(renames)
    }

    pub(super) fn name<'a>(&'a self, value: ValueView<'a>) -> &'a str {
        self.0.get(&value.id()).map_or_else(|| value.name(), String::as_str)
    }

    pub(super) fn affect(&self, node: NodeView<'_>) -> bool {
        !self.0.is_empty() && node.reads().chain(node.results()).any(|value| self.0.contains_key(&value.id()))
    }

    /// The new name for each name that a record of `graph` may mention.
    pub(super) fn by_old_name<'a>(&'a self, graph: &'a Graph) -> HashMap<&'a str, &'a str> {
        let renamed = self.0.iter().map(|(&id, name)| (graph.value(id), name.as_str()));
        renamed
            .filter(|(value, _)| !value.has_generated_name())
            .map(|(value, new)| (value.name(), new))
            .collect()
    }
}

/// A graph or function that is being written, as the bodies within it see it.
pub(super) struct Scope<'s> {
    pub(super) renames: &'s Renames,
    /// The names that may be defined before the current node. Empty unless some node has bodies.
    defined: HashSet<&'s str>,
    outer: Option<&'s Scope<'s>>,
    pub(super) is_in_function: bool,
}

impl<'s> Scope<'s> {
    pub(super) fn new(renames: &'s Renames, outer: Option<&'s Scope<'s>>) -> Self {
        let is_in_function = outer.is_some_and(|outer| outer.is_in_function);
        Self { renames, defined: HashSet::new(), outer, is_in_function }
    }

    pub(super) fn of_function(renames: &'s Renames) -> Self {
        Self { is_in_function: true, ..Self::new(renames, None) }
    }

    pub(super) fn define<'g: 's>(&mut self, values: impl Iterator<Item = ValueView<'g>>) {
        self.defined.extend(values.map(|value| self.renames.name(value)));
    }

    pub(super) fn forget(&mut self, value: ValueView<'_>) {
        self.defined.remove(self.renames.name(value));
    }

    fn sees(&self, name: &str) -> bool {
        self.defined.contains(name) || self.outer.is_some_and(|outer| outer.sees(name))
    }
}
