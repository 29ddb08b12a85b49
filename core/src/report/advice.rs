//! Which causes of refusals would give fewer partitions, if they were gone.
//!
//! Levels find the promising sets in one pass each. Only what a plan confirms is offered.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Advice;
use super::causes::{Diagnosis, UNIT};
use super::paths::Paths;
use crate::backend::{Forecast, Planner};
use crate::contract::Backend;
use crate::graph::{NodeView, Table};
use crate::levels::Atom;
use crate::partition::Partitioned;
use crate::property::{Cause, Reason};

/// The causes with the most host nodes that are tried alone, and those that are tried in pairs.
const MOST_CAUSES: usize = 128;
const MOST_PAIRED: usize = 16;

/// How many single causes, and how many pairs, are offered for each backend.
const MOST_SINGLES: usize = 5;
const MOST_PAIRS: usize = 3;

/// The advice on whole operators, and that on causes.
///
/// `expected` is roughly the result of the plan that is to be committed. The caller drops what gains nothing.
pub(super) fn advise(
    planner: &Planner<'_>,
    backends: &[Arc<dyn Backend>],
    expected: &Partitioned,
) -> (Vec<Advice>, Vec<Advice>) {
    let _span = tracing::info_span!("advise").entered();
    let mut on_operators = Vec::new();
    let mut on_causes = Vec::new();
    for backend in 0..backends.len() {
        let diagnosis = Diagnosis::new(expected, backends, backend);
        let coarse = diagnosis.by_operator();
        let search = Search::new(expected, diagnosis);
        let advice = search.confirmed(planner);
        if search.causes.iter().all(|cause| matches!(cause, Cause::Operator(_))) {
            on_operators.extend(advice.clone());
        } else {
            on_operators.extend(Search::new(expected, coarse).confirmed(planner));
        }
        on_causes.extend(advice);
    }
    for list in [&mut on_operators, &mut on_causes] {
        list.sort_by_key(|advice| (advice.causes.len(), advice.partitions));
    }
    (on_operators, on_causes)
}

/// The positions of the causes that must all go for a node to be taken, if that can do it.
type Needs = Option<Vec<usize>>;

struct Search<'g> {
    diagnosis: Arc<Diagnosis>,
    /// The causes that support could lift, those with the most nodes first.
    causes: Vec<Cause>,
    scopes: Vec<(Paths<'g>, Table<Atom, Needs>)>,
}

impl<'g> Search<'g> {
    fn new(partitioned: &'g Partitioned, diagnosis: Diagnosis) -> Self {
        let mut counts = BTreeMap::new();
        let mut scopes = Vec::new();
        for scope in partitioned.scopes() {
            let paths = Paths::new(scope.graph(), diagnosis.position);
            let causes = diagnosis.causes(scope, &paths);
            for cause in causes.values().flatten().filter(|cause| !matches!(cause, Cause::Other(_))) {
                *counts.entry(cause.clone()).or_insert(0) += 1;
            }
            scopes.push((paths, causes));
        }
        let mut causes: Vec<_> = counts.keys().cloned().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(counts[cause]));
        causes.truncate(MOST_CAUSES);
        let positions: hashbrown::HashMap<_, _> = causes.iter().cloned().zip(0..).collect();
        let needs = |(own, node): (&Vec<Cause>, &NodeView<'_>)| match &own[..] {
            // The culprit of the unit stands in the same paths.
            [only] if *only == UNIT => Some(Vec::new()),
            _ if own.is_empty() || node.has_bodies() => None,
            _ => own.iter().map(|cause| positions.get(cause).copied()).collect(),
        };
        let scopes = scopes.into_iter().map(|(paths, causes)| {
            let needs = causes.values().zip(paths.nodes.values()).map(needs).collect();
            (paths, needs)
        });
        let scopes = scopes.collect();
        Self { diagnosis: Arc::new(diagnosis), causes, scopes }
    }

    /// Plans again for each promising set.
    fn confirmed(&self, planner: &Planner<'_>) -> Vec<Advice> {
        let backend = self.diagnosis.position;
        let mut advice: Vec<Advice> = Vec::new();
        for set in self.promising() {
            let mut lifted: Vec<_> = set.iter().map(|&cause| self.causes[cause].clone()).collect();
            lifted.sort();
            let causes: Vec<_> = lifted.iter().map(Cause::to_string).collect();
            let diagnosis = self.diagnosis.clone();
            let excuse = move |node: NodeView<'_>, no: &Reason| diagnosis.is_excused(node, no, &lifted);
            // A backend's hooks may well fail on a node that it never claimed.
            let Ok(Forecast { partitions, .. }) = planner.best_forecast(Some((backend, Arc::new(excuse))))
            else {
                continue;
            };
            let is_as_good = |other: &Advice| {
                other.partitions <= partitions && other.causes.iter().all(|cause| causes.contains(cause))
            };
            if !advice.iter().any(is_as_good) {
                advice.push(Advice { backend, causes, support: self.operators(&set), partitions });
            }
        }
        advice
    }

    /// Says whether `set` meets a node's needs.
    fn test(&self, set: &[usize]) -> impl Fn(&Needs) -> bool {
        let mut is_in = vec![false; self.causes.len()];
        for &cause in set {
            is_in[cause] = true;
        }
        move |needs| needs.as_ref().is_some_and(|needs| needs.iter().all(|&cause| is_in[cause]))
    }

    fn fewest(&self, set: &[usize]) -> usize {
        let is_met = self.test(set);
        self.scopes.iter().map(|(paths, needs)| paths.fewest(|atom| is_met(&needs[atom]))).sum()
    }

    /// The operators of the nodes that `set` gains.
    fn operators(&self, set: &[usize]) -> Vec<String> {
        let is_met = self.test(set);
        let nodes = self.scopes.iter().flat_map(|(paths, needs)| paths.nodes.values().zip(needs.values()));
        let gained = nodes.filter(|(_, needs)| is_met(needs) && **needs != Some(Vec::new()));
        let ops: BTreeSet<_> = gained.map(|(node, _)| node.op()).collect();
        ops.iter().map(ToString::to_string).collect()
    }

    /// Sets of causes, each of which does better than any that it contains. Smaller sets come first.
    fn promising(&self) -> Vec<Vec<usize>> {
        let now = self.fewest(&[]);
        let all = Vec::from_iter(0..self.causes.len());
        let floor = self.fewest(&all);
        if floor >= now {
            return Vec::new();
        }
        let alone: Vec<_> = all.iter().map(|&cause| self.fewest(&[cause])).collect();
        let mut ranked = all.clone();
        ranked.sort_by_key(|&cause| alone[cause]);
        let mut sets: Vec<_> = ranked
            .iter()
            .filter(|&&cause| alone[cause] < now)
            .take(MOST_SINGLES)
            .map(|&cause| vec![cause])
            .collect();

        let paired = &ranked[..ranked.len().min(MOST_PAIRED)];
        let pairs = paired
            .iter()
            .enumerate()
            .flat_map(|(index, &a)| paired[index + 1..].iter().map(move |&b| [a, b]));
        let counted = pairs.map(|pair| (self.fewest(&pair), pair));
        let mut better: Vec<_> = counted.filter(|&(count, [a, b])| count < alone[a].min(alone[b])).collect();
        better.sort_by_key(|&(count, _)| count);
        sets.extend(better.into_iter().take(MOST_PAIRS).map(|(_, pair)| pair.to_vec()));

        // Larger sets are found by shrinking the whole: to one that helps at all, and one that helps most.
        let goals = sets.is_empty().then_some(now - 1).into_iter().chain([floor]);
        sets.extend(Vec::from_iter(goals.map(|goal| {
            let mut set = ranked.clone();
            for &cause in ranked.iter().rev() {
                let without: Vec<_> = set.iter().copied().filter(|&other| other != cause).collect();
                if self.fewest(&without) <= goal {
                    set = without;
                }
            }
            set
        })));
        sets
    }
}
