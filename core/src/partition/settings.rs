//! What the user chooses for a run.

use super::Rule;
use crate::infer::Sizes;
use crate::property::Options;

/// What the user chooses for a run, alike for every backend.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Passed to [`Backend::properties`](crate::Backend::properties).
    pub options: Options,
    /// The sizes that planning assumes for symbolic dimensions.
    pub sizes: Sizes,
    /// Whether merged grouping gives way to connected grouping.
    pub connected: bool,
    /// The fewest nodes in a partition. A backend's own limit holds too.
    pub min_nodes: Option<usize>,
    /// The most nodes in a partition. A backend's own limit holds too.
    pub max_nodes: Option<usize>,
    /// Pins and exclusions.
    pub rules: Vec<Rule>,
    /// Whether types are inferred first. On by default; without it, backends see only declared types.
    pub infer: bool,
    /// Whether merged grouping places nodes so that the fewest bytes cross. On by default; without it,
    /// each node joins the earliest partition that it can.
    pub cheap_boundaries: bool,
    /// Whether the bodies of control flow that no backend takes whole are partitioned. On by default.
    pub bodies: bool,
    /// Whether a unit may get a copy of a leading node that others also read. On by default.
    #[doc(hidden)]
    pub copies: bool,
    /// Whether a partition that fails to compile ends the run, and does not go to the next backend.
    pub strict: bool,
    /// Whether nodes may be rewritten where that gives fewer partitions or offloads more. It needs `infer`.
    pub bridge: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            options: Options::default(),
            sizes: Sizes::default(),
            connected: false,
            min_nodes: None,
            max_nodes: None,
            rules: Vec::new(),
            infer: true,
            cheap_boundaries: true,
            bodies: true,
            copies: true,
            strict: false,
            bridge: false,
        }
    }
}
