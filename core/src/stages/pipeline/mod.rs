//! Cutting a graph into a pipeline: stages of like weight or arithmetic, with the fewest bytes between them.
//!
//! The nodes are put in one order, and a stage is a range of it. A binary search finds the most even
//! division. A shortest path then moves the cuts to cheaper places, as far as a little slack allows.

mod chain;
mod cuts;
mod layers;

use std::num::NonZeroUsize;

use super::{Stage, chained};
use crate::graph::Model;
use crate::infer::Sizes;
use chain::Chain;

/// The pipeline that is wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pipeline {
    /// The number of stages; by default the fewest that `max_bytes` allows.
    pub stages: Option<NonZeroUsize>,
    /// The most bytes of weights in one stage. A weight that several stages read counts in each.
    pub max_bytes: Option<u64>,
    /// What the stages should have equal shares of.
    pub balance: Balance,
}

/// What a [`Pipeline`] divides evenly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Balance {
    /// The bytes of weights, for devices that are short of memory.
    #[default]
    Weights,
    /// The estimated [arithmetic](crate::arithmetic), for stages that take about the same time.
    Arithmetic,
}

/// Why a graph cannot be cut into the pipeline that is wanted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PipelineError {
    /// Some stage would be empty.
    #[error(
        "cannot make {stages} stages: the model runs only {nodes} {}, counting a quantized group as one",
        if *nodes == 1 { "node" } else { "nodes" }
    )]
    TooFewNodes {
        /// The stages that are wanted.
        stages: usize,
        /// The nodes that reach an output. A quantized group counts as one.
        nodes: usize,
    },
    /// No stage can hold a node's weights.
    #[error("{subject} alone has {bytes} bytes of weights, and a stage may have {most}")]
    TooHeavy {
        /// The node, or the outputs that are constants.
        subject: String,
        /// The size of its weights.
        bytes: u64,
        /// The limit.
        most: u64,
    },
    /// The weights need more stages than are wanted.
    #[error("the weights need {needed} stages of that size, not {stages}")]
    TooFewStages {
        /// The stages that are wanted.
        stages: usize,
        /// The fewest that hold the weights.
        needed: usize,
    },
}

impl Pipeline {
    /// The stages of `model`, in running order. Its types should be
    /// [inferred](crate::infer::infer). Constants and nodes that reach no output are in no stage, and
    /// the last has room for the constants that are outputs. A quantized group is in one stage, and a
    /// dequantizer is in each stage that reads it.
    pub fn cut(&self, model: &Model, sizes: &Sizes) -> Result<Vec<Stage>, PipelineError> {
        let _span = tracing::info_span!("balance").entered();
        let graph = model.graph();
        let chain = Chain::new(model, sizes, self.balance);
        let links = chain.len();
        let most = self.max_bytes.unwrap_or(u64::MAX);
        if let Some(link) = (0..links).find(|&link| chain.bytes_of(link) > most) {
            let subject = chain.links.iter().nth(link).map(|nodes| format!("node {}", graph.node(nodes[0])));
            let subject = subject.unwrap_or_else(|| "the list of outputs".into());
            return Err(PipelineError::TooHeavy { subject, bytes: chain.bytes_of(link), most });
        }
        let needed = cuts::fewest(&chain, most);
        let stages = self.stages.map_or(needed, usize::from);
        if stages > links.max(1) {
            return Err(PipelineError::TooFewNodes { stages, nodes: chain.links.len() });
        } else if stages < needed {
            return Err(PipelineError::TooFewStages { stages, needed });
        } else if links == 0 {
            return Ok(Vec::new());
        }
        let positions = graph.positions();
        let nodes_within = |bounds: &[usize]| {
            let links = bounds[0]..bounds[1].min(chain.links.len());
            let mut nodes: Vec<_> = links.flat_map(|link| chain.links[link].iter().copied()).collect();
            nodes.sort_unstable_by_key(|&node| positions[node]);
            nodes.dedup();
            nodes
        };
        let groups = cuts::choose(&chain, stages, most).windows(2).map(nodes_within).collect();
        Ok(chained(graph, groups, &[]))
    }
}
