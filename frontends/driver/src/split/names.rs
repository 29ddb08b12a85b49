//! Finding the values that a user names.

use std::collections::{HashMap, HashSet};

use subgraft::graph::{Graph, ValueId};

use crate::Error;
use crate::error::hint;
use crate::words::{line, nearest};

/// The values of a main graph, by name.
pub(super) struct Names<'g> {
    graph: &'g Graph,
    values: HashMap<&'g str, ValueId>,
    longest: usize,
}

impl<'g> Names<'g> {
    pub(super) fn of(graph: &'g Graph) -> Self {
        let results = graph.nodes().flat_map(|node| node.results());
        let values = graph.inputs().chain(graph.initializers()).chain(results);
        let values: HashMap<_, _> = values.map(|value| (value.name(), value.id())).collect();
        let longest = values.keys().map(|name| name.len()).max().unwrap_or(0);
        Self { graph, values, longest }
    }

    /// The distinct values in `lists`, in order. Commas part the names in each list.
    pub(super) fn find(&self, lists: &[String]) -> Result<Vec<ValueId>, Error> {
        let mut found = Vec::new();
        for list in lists {
            let mut rest = Some(list.as_str());
            while let Some(text) = rest {
                let name = self.first_name(text)?;
                found.push(self.values[name]);
                rest = text[name.len()..].strip_prefix(',');
            }
        }
        let mut seen = HashSet::new();
        found.retain(|&value| seen.insert(value));
        Ok(found)
    }

    /// A name may hold commas itself, so the longest one wins.
    fn first_name<'t>(&self, list: &'t str) -> Result<&'t str, Error> {
        let ends = list.match_indices(',').map(|(end, _)| end).chain([list.len()]);
        let starts = ends.take_while(|&end| end <= self.longest).map(|end| &list[..end]);
        let name = starts.filter(|name| self.values.contains_key(name)).last();
        name.ok_or_else(|| self.unknown(list.split(',').next().unwrap_or(list)))
    }

    fn unknown(&self, name: &str) -> Error {
        let similar = match self.graph.nodes().find(|node| node.label() == name) {
            Some(node) => node.results().map(|value| line(value.name(), usize::MAX)).collect(),
            None => nearest(name, self.values.keys().copied()),
        };
        let hint = hint(&similar, "a cut cannot be inside control flow or a function");
        let message = format!("the main graph has no value `{}`; {hint}", line(name, usize::MAX));
        Error::Worded { message, is_usage: true }
    }
}
