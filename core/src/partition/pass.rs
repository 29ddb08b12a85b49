//! One property of one backend, as it goes through the graphs of a model.

use std::rc::Rc;

use smol_str::SmolStr;

use super::saved::Adoption;
use super::{Error, Settings};
use crate::graph::Graph;
use crate::property::{Grouping, Hook, HookError, LazyGraph, Limits, Style, SubgraphProperty, Surroundings};

pub(crate) struct Pass {
    /// The position of its backend, in priority order.
    pub(crate) backend: usize,
    name: SmolStr,
    pub(super) property: Box<dyn SubgraphProperty>,
    pub(crate) surroundings: Rc<dyn Surroundings>,
    /// How many partitions it has made, in all graphs so far.
    pub(crate) partitions: usize,
    /// Whether it takes saved partitions as they are, and asks its backend nothing.
    pub(crate) adopts: bool,
}

/// A property's grouping and limits for one graph, tightened by the user's.
pub(crate) struct Terms {
    pub(crate) grouping: Grouping,
    pub(super) limits: Limits,
}

impl Pass {
    pub(crate) fn new(
        backend: usize,
        name: &str,
        property: Box<dyn SubgraphProperty>,
        surroundings: Rc<dyn Surroundings>,
    ) -> Self {
        Self { backend, name: name.into(), property, surroundings, partitions: 0, adopts: false }
    }

    /// The last pass of a backend, where a saved cut holds.
    pub(crate) fn adopting(backend: usize, name: &str, is_absent: bool, whole: Rc<dyn Surroundings>) -> Self {
        let property = Box::new(Adoption { takes_nodes: is_absent });
        Self { adopts: true, ..Self::new(backend, name, property, whole) }
    }

    /// A pass of the same backend that gives every hook's default answer, and has no side effects.
    pub(crate) fn with_default_hooks(&self) -> Self {
        Self::new(self.backend, &self.name, Box::new(()), self.surroundings.clone())
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Shows the property a graph that it is about to partition.
    pub(crate) fn begin(&mut self, graph: &Graph, settings: &Settings) -> Result<Terms, Error> {
        self.property.pre_partition(graph).map_err(|error| self.failure("pre_partition", error))?;
        if self.adopts {
            return Ok(Terms { grouping: Grouping::merged(), limits: Limits::default() });
        }
        let mut grouping = self.property.grouping();
        if settings.connected && matches!(grouping.style, Style::Merged) {
            grouping.style = Style::Connected;
        }
        let mut limits = self.property.limits();
        if graph.saved.holds {
            // That was weighed when the cut was made, perhaps for other sizes.
            limits.gain = None;
        }
        limits.min_nodes = limits.min_nodes.max(settings.min_nodes);
        limits.max_nodes = limits.max_nodes.into_iter().chain(settings.max_nodes).min();
        Ok(Terms { grouping, limits })
    }

    /// Fails if one of the property's answers stood for a failure.
    pub(crate) fn confirm_answers(&self) -> Result<(), Error> {
        self.property.deferred_failure().map_err(|error| self.failure("supports", error))
    }

    /// Shows the property the graph as it leaves it.
    pub(crate) fn end(&mut self, graph: &Graph) -> Result<(), Error> {
        let answer = self.property.post_partition(LazyGraph::new(&|| graph));
        answer.map_err(|error| self.failure("post_partition", error))
    }

    pub(crate) fn failure(&self, hook: Hook, error: HookError) -> Error {
        Error::hook(&self.name, hook, error)
    }

    pub(super) fn mistake(&self, subgraph: usize, hook: Hook, mistake: String) -> Error {
        Error::Mistake { backend: self.name.to_string(), subgraph, hook, mistake }
    }

    pub(crate) fn failed_check(&self, fault: impl ToString) -> Error {
        Error::Check { backend: self.name.to_string(), fault: fault.to_string() }
    }
}
