//! Seeded graphs in the shapes that backends get wrong.

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::builder::CaseBuilder;
use super::case::Case;
use super::templates::Form;

/// One node of a chain that a backend looks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Link {
    /// Any operator will do if there are none.
    pub(super) ops: Vec<String>,
    pub(super) optional: bool,
}

/// Selectors do not say what they look for, so the chains that most backends fuse are always tried.
const COMMON_CHAINS: [&[&str]; 2] =
    [&["Conv", "BatchNormalization", "Add", "Relu"], &["MatMul", "Add", "Relu"]];

/// A graph of one node, with static shapes.
pub(super) fn probe(form: Form, seed: u64) -> Case {
    let mut builder = CaseBuilder::new(Rng::with_seed(seed));
    builder.apply(form, None);
    builder.finish()
}

pub(super) struct Generator {
    rng: Rng,
    /// The forms of each operator that the backend claims.
    claimed: Vec<Vec<Form>>,
    /// The forms that stay on the host.
    others: Vec<Form>,
    chains: Vec<Vec<Link>>,
    made: usize,
}

impl Generator {
    pub(super) fn new(
        mut claimed: Vec<Form>,
        others: Vec<Form>,
        mut chains: Vec<Vec<Link>>,
        seed: u64,
    ) -> Self {
        let link = |op: &&str| Link { ops: vec![op.to_string()], optional: true };
        let common = COMMON_CHAINS.iter().filter(|chain| claimed.iter().any(|form| form.op == chain[0]));
        chains.extend(common.map(|chain| chain.iter().map(link).collect()));
        claimed.sort_by_key(|form| form.op);
        let claimed = claimed.chunk_by(|a, b| a.op == b.op).map(<[_]>::to_vec).collect();
        Self { rng: Rng::with_seed(seed), claimed, others, chains, made: 0 }
    }

    fn chain(&mut self, builder: &mut CaseBuilder) {
        let mut last = None;
        for link in self.rng.choice(&self.chains).into_iter().flatten() {
            if link.optional && self.rng.u8(..4) == 0 {
                continue;
            }
            let matches = |form: &&Form| link.ops.is_empty() || link.ops.iter().any(|op| op == form.op);
            let fitting = self.claimed.iter().flatten().filter(matches);
            let fitting = fitting.filter(|&&form| last.is_none_or(|last| builder.fits(form, last)));
            if let Some(&form) = self.rng.choice(Vec::from_iter(fitting)) {
                last = Some(builder.apply(form, last));
            }
        }
    }
}

impl Iterator for Generator {
    type Item = Case;

    fn next(&mut self) -> Option<Case> {
        let mut builder = CaseBuilder::new(self.rng.fork());
        builder.choose_runs();
        // Each operator has its turn, so few graphs still cover them all.
        let turn = &self.claimed[self.made.checked_rem(self.claimed.len())?];
        self.made += 1;
        builder.grow(turn);
        for _ in 0..self.rng.usize(..7) {
            match self.rng.u8(..10) {
                0..2 => builder.grow(&self.others),
                2..5 if !self.chains.is_empty() => self.chain(&mut builder),
                _ => builder.grow(self.rng.choice(&self.claimed)?),
            }
        }
        Some(builder.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::case::{M, N, Value};
    use crate::conformance::templates::all_forms;

    #[test]
    fn every_form_makes_a_model() {
        for form in all_forms() {
            probe(form, 0).model().unwrap_or_else(|error| panic!("{form:?}: {error}"));
        }
    }

    #[test]
    fn the_hard_shapes_all_occur() {
        let (claimed, others) = all_forms().into_iter().partition(|form| ["Add", "Clip"].contains(&form.op));
        let cases: Vec<_> = Generator::new(claimed, others, Vec::new(), 0).take(100).collect();
        let nodes = || cases.iter().flat_map(|case| &case.nodes);
        let has_length = |length| {
            let mut values = cases.iter().flat_map(|case| &case.values);
            values.any(|value| matches!(value, Value::Input(dims, _) if dims.contains(&length)))
        };
        assert!([0, N, M].into_iter().all(has_length));
        assert!(nodes().any(|node| node.op == "Add" && node.operands[0] == node.operands[1]));
        assert!(nodes().any(|node| node.operands.contains(&None)));
        assert!(nodes().any(|node| node.op != "Add" && node.op != "Clip"));
        assert!(cases.iter().any(|case| case.outputs.iter().any(|&output| case.is_read(output))));
    }
}
