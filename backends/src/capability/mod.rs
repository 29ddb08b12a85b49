//! Backends that are described by data: operators with their conditions, grouping, and limits.

mod allowed;
mod attribute;
mod axes;
mod conditions;
mod document;
mod file;
mod inside;
mod item;
mod operand;
mod schema;
mod spelling;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use hashbrown::HashMap;
use subgraft::adapter::Cause;
use subgraft::graph::{Model, NodeView, Op};
use subgraft::{Backend, Grouping, HookError, Limits, Options, Pattern, Reason, SubgraphProperty, Unit};

use conditions::Conditions;
pub use document::Place;
pub use file::FileError;
pub use spelling::SpellingError;

/// What a backend can take.
///
/// ```
/// use subgraft_backends::capability::Capability;
///
/// let backend = Capability::new("npu", ["Conv", "com.microsoft:Gelu"]).backend();
/// assert_eq!(backend.name(), "npu");
/// ```
#[derive(Clone, Debug)]
pub struct Capability(Arc<Description>);

#[derive(Debug, Default)]
struct Description {
    name: String,
    caveat: Option<String>,
    /// Each operator's alternatives, of which one must hold.
    ops: HashMap<Op, Vec<Conditions>>,
    defaults: Conditions,
    is_connected: bool,
    /// If there are any, they decide the grouping.
    patterns: Vec<Pattern>,
    units: Vec<Unit>,
    limits: Limits,
    /// Every operator that is named anywhere. Only a model can tell which are misspelled.
    mentions: Vec<(Op, Option<Place>)>,
}

impl Capability {
    /// A backend that supports `ops`, whatever their types and attributes. Spaces around a name are ignored.
    pub fn new(name: &str, ops: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mentions: Vec<_> = ops.into_iter().map(|op| (Op::from(op.as_ref().trim()), None)).collect();
        let ops = mentions.iter().map(|(op, _)| (op.clone(), vec![Conditions::default()])).collect();
        Self(Arc::new(Description { name: name.trim().into(), ops, mentions, ..Description::default() }))
    }

    /// Refuses operator names that look like mistakes, which would otherwise match nothing in silence.
    /// Whatever `model` uses is no mistake.
    pub fn check_spelling(&self, model: &Model) -> Result<(), SpellingError> {
        spelling::check(&self.0.mentions, model)
    }

    /// The backend that this describes.
    pub fn backend(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }
}

impl Backend for Capability {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn caveat(&self) -> Option<&str> {
        self.0.caveat.as_deref()
    }

    fn unmet_conditions(&self, node: NodeView<'_>) -> Option<Vec<Vec<Cause>>> {
        // An operator that is added to the file is still held to the defaults.
        let unconditional = [Conditions::default()];
        let listed = self.0.ops.get(node.op());
        let missing = listed.is_none().then(|| Cause::Operator(node.op().clone()));
        let found = RefCell::new(BTreeSet::from_iter(missing));
        let note = |cause: Option<Cause>, fault: fmt::Arguments<'_>| {
            let cause = cause.unwrap_or_else(|| {
                let fault = fault.to_string();
                let fact = fault.rsplit_once(" (needs ").map_or(&*fault, |(fact, _)| fact);
                Cause::Condition(format!("{} where {fact}", node.op()))
            });
            found.borrow_mut().insert(cause);
            None
        };
        let alternatives = listed.map_or(&unconditional[..], Vec::as_slice);
        let ways = alternatives.iter().flat_map(|it| it.faults(&self.0.defaults, node, &note));
        Some(ways.map(|_| Vec::from_iter(found.take())).collect())
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        Ok(vec![Box::new(self.clone())])
    }
}

impl SubgraphProperty for Capability {
    fn grouping(&self) -> Grouping {
        let grouping = match &self.0.patterns[..] {
            [] if self.0.is_connected => Grouping::connected(),
            [] => Grouping::merged(),
            patterns => Grouping::patterns(patterns.to_vec()),
        };
        Grouping { units: self.0.units.clone(), ..grouping }
    }

    fn limits(&self) -> Limits {
        self.0.limits.clone()
    }

    fn supports(&self, node: NodeView<'_>) -> Result<(), Reason> {
        let Some(alternatives) = self.0.ops.get(node.op()) else { return Err(Reason::UNSUPPORTED_OPERATOR) };
        let defaults = &self.0.defaults;
        let mut faults =
            alternatives.iter().flat_map(|it| it.faults(defaults, node, &|_, _| Some(String::new())));
        if faults.any(|fault| fault.is_none()) {
            return Ok(());
        }
        let mut texts = Vec::new();
        let say = |_, fault: fmt::Arguments<'_>| Some(fault.to_string());
        for text in alternatives.iter().flat_map(|it| it.faults(defaults, node, &say)).flatten() {
            if !texts.contains(&text) {
                texts.push(text);
            }
        }
        Err(Reason::new(texts.join("; alternatively, ")))
    }
}
