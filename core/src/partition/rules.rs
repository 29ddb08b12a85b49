//! The user's say on where nodes go.

use std::fmt;
use std::sync::LazyLock;

use hashbrown::HashMap;
use wildmatch::WildMatch;

use super::Error;
use crate::graph::{Graph, NodeId, NodeView, Op, Table};
use crate::property::{Reason, ReasonKind};

/// Keeps some nodes on the host, or from all backends but one. Where several rules match, the last holds.
///
/// A rule on a control-flow node also covers its bodies. No rule makes a backend take what it refuses.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The nodes that it is about. There must be some.
    pub nodes: NodeSet,
    /// The only backend that may take them; with none, they stay on the host.
    pub backend: Option<String>,
}

/// Some nodes of a model, written `GLOB`, `op:OPERATOR` or `after:NODES`.
///
/// A glob is matched against a node's name and the names of its results. `*` stands for any text, `?` for
/// one character. `name:GLOB` is for a name that starts with one of the prefixes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum NodeSet {
    /// The nodes that match a glob.
    Named(String),
    /// The nodes of an operator.
    Op(Op),
    /// The nodes that depend on one of another set, which is given as its text.
    After(String),
}

impl NodeSet {
    /// A test for the nodes whose name or operator it is written with, inside any `after:`.
    pub(crate) fn matcher(&self) -> impl Fn(NodeView<'_>) -> bool {
        let inner = if let Self::After(text) = self {
            text.trim_start_matches("after:").into()
        } else {
            self.clone()
        };
        let glob = WildMatch::new(if let Self::Named(glob) = &inner { glob } else { "" });
        move |node| if let Self::Op(op) = &inner { node.op() == op } else { is_named(node, &glob) }
    }

    /// How many times `after:` comes before that.
    fn steps(&self) -> usize {
        let Self::After(text) = self else { return 0 };
        1 + (text.len() - text.trim_start_matches("after:").len()) / "after:".len()
    }
}

impl From<&str> for NodeSet {
    fn from(text: &str) -> Self {
        match text.split_once(':') {
            Some(("op", op)) => Self::Op(op.trim().into()),
            Some(("after", nodes)) => Self::After(nodes.into()),
            Some(("name", glob)) => Self::Named(glob.into()),
            _ => Self::Named(text.into()),
        }
    }
}

impl fmt::Display for NodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(glob) => f.write_str(glob),
            Self::Op(op) => write!(f, "op:{op}"),
            Self::After(nodes) => write!(f, "after:{nodes}"),
        }
    }
}

/// The rule that holds for each node of one graph, and of its bodies.
#[derive(Default)]
pub(crate) struct Rulings {
    rulings: Table<NodeId, Option<u32>>,
    bodies: HashMap<NodeId, Vec<Rulings>>,
    /// For each rule, the backend that it allows and the reason for the others.
    effects: Vec<(Option<usize>, Reason)>,
}

impl Rulings {
    pub(crate) fn new(graph: &Graph, rules: &[Rule], backends: &[String]) -> Result<Self, Error> {
        let by_user = |text| Reason::detailed(ReasonKind::User, text);
        let effect = |rule: &Rule| match &rule.backend {
            None => Ok((None, by_user(format!("it is excluded by `{}`", rule.nodes)))),
            Some(name) => match backends.iter().position(|backend| backend == name) {
                None => Err(Error::NoSuchBackend { name: name.clone(), backends: backends.join(", ") }),
                backend => Ok((backend, by_user(format!("it is pinned to `{name}`")))),
            },
        };
        let effects = rules.iter().map(effect).collect::<Result<Vec<_>, _>>()?;
        if rules.is_empty() {
            return Ok(Self::default());
        }
        let mut has_matched = vec![false; rules.len()];
        let rulings = Self::of_scope(graph, rules, &effects, None, &mut has_matched);
        match rules.iter().zip(has_matched).find(|&(_, has_matched)| !has_matched) {
            Some((rule, _)) => Err(Error::NoSuchNode(rule.nodes.to_string())),
            None => Ok(rulings),
        }
    }

    fn of_scope(
        graph: &Graph,
        rules: &[Rule],
        effects: &[(Option<usize>, Reason)],
        inherited: Option<u32>,
        has_matched: &mut [bool],
    ) -> Self {
        let mut rulings = graph.node_table(inherited);
        for ((rule, has_matched), index) in rules.iter().zip(&mut *has_matched).zip(0..) {
            let matches = rule.nodes.matcher();
            let steps = rule.nodes.steps();
            // The steps of the longest path from a match.
            let mut distances = graph.node_table(None);
            for node in graph.nodes() {
                let mut is_covered = matches(node);
                *has_matched |= is_covered;
                if steps > 0 {
                    let earlier = node.predecessors().filter_map(|earlier| distances[earlier.id()]).max();
                    let is_origin = is_covered || node.inner_nodes().any(&matches);
                    distances[node.id()] = earlier.map(|distance| distance + 1).or(is_origin.then_some(0));
                    is_covered = distances[node.id()] >= Some(steps);
                }
                rulings[node.id()] = rulings[node.id()].max(is_covered.then_some(index));
            }
        }
        let mut bodies = HashMap::new();
        for node in graph.nodes().filter(|node| node.has_bodies()) {
            let inner = node
                .bodies()
                .map(|body| Self::of_scope(body.graph, rules, effects, rulings[node.id()], has_matched));
            bodies.insert(node.id(), inner.collect());
        }
        Self { rulings, bodies, effects: effects.to_vec() }
    }

    /// Whether the rules let `backend` take `node`.
    #[inline]
    pub(super) fn allows(&self, node: NodeView<'_>, backend: usize) -> Result<(), Reason> {
        if self.effects.is_empty() {
            return Ok(());
        }
        match self.effect(node) {
            Some((allowed, reason)) if *allowed != Some(backend) => Err(reason.clone()),
            _ => Ok(()),
        }
    }

    /// The backend that `node` is pinned to.
    pub(super) fn pin(&self, node: NodeView<'_>) -> Option<usize> {
        self.effect(node)?.0
    }

    fn effect(&self, node: NodeView<'_>) -> Option<&(Option<usize>, Reason)> {
        self.rulings.get(node.original().id()).copied().flatten().map(|rule| &self.effects[rule as usize])
    }

    pub(super) fn covers(&self, node: NodeView<'_>) -> bool {
        self.rulings.get(node.id()).is_some_and(Option::is_some)
    }

    /// Whether a rule holds for a node in the bodies of `node`, at any depth.
    pub(super) fn covers_within(&self, node: NodeId) -> bool {
        self.bodies.get(&node).into_iter().flatten().any(|body| {
            body.rulings.values().any(Option::is_some)
                || body.bodies.keys().any(|&inner| body.covers_within(inner))
        })
    }

    /// The rulings for one body of `node`.
    pub(crate) fn body(&self, node: NodeId, index: usize) -> &Self {
        // With no rules there is no tree, and a node that bridging added is in none.
        static NONE: LazyLock<Rulings> = LazyLock::new(Rulings::default);
        self.bodies.get(&node).map_or(&NONE, |bodies| &bodies[index])
    }
}

fn is_named(node: NodeView<'_>, glob: &WildMatch) -> bool {
    glob.matches(node.label()) || node.results().any(|value| glob.matches(value.name()))
}
