//! Remembers what formulas gave. A model repeats its layers, and most of its nodes ask what an earlier one did.

use hashbrown::HashMap;

use super::walk::is_untracked;
use crate::graph::{FactId, Id, NodeView, Op, ValueView};

/// The memo starts anew at this size, so that it stays in the processor's cache where nothing repeats.
const CAPACITY: usize = 1 << 13;

/// The answers within one graph, whose numbers for operators, attributes and facts make up each question.
#[derive(Default)]
pub(super) struct Memo {
    answers: HashMap<Box<[u64]>, FactId>,
    /// The latest question.
    question: Vec<u64>,
}

impl Memo {
    /// What was inferred for the only `result` of an earlier node that is like `node` in all that a formula sees.
    #[inline]
    pub(super) fn recall(&mut self, node: NodeView<'_>, result: ValueView<'_>) -> Option<FactId> {
        let op = node.op_id().index() as u64;
        let may_fold = node.input(0).is_some_and(is_untracked);
        self.question.clear();
        self.question.extend([op << 1 | u64::from(may_fold), node.attributes_id(), result.fact_id().bits()]);
        self.question.extend(node.inputs().map(|slot| slot.map_or(u64::MAX, |input| input.fact_id().bits())));
        self.answers.get(&self.question[..]).copied()
    }

    /// Answers the question that [`recall`](Self::recall) was asked last.
    pub(super) fn remember(&mut self, answer: FactId) {
        if self.answers.len() == CAPACITY {
            self.answers.clear();
        }
        self.answers.insert(self.question[..].into(), answer);
    }
}

/// Whether the formula of `op` reads more of an input than its fact: fractions, or the nodes that build a sequence.
pub(super) fn looks_beyond_facts(op: &Op) -> bool {
    let reads_fractions = matches!(op.name(), "OneHot" | "Range" | "Resize" | "Upsample");
    reads_fractions || matches!(op.name(), "ConcatFromSequence" | "SequenceAt" | "SequenceLength")
}
