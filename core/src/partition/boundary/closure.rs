//! Minimum-weight closure: the cheapest set of choices, where some choices imply others.
//!
//! By Picard's reduction this is a minimum cut. Each gain is a supply that flows along implications to pay
//! costs, and the answer is what the unspent supplies reach. The flow is a preflow, as in push-relabel: a
//! supply may rest half way. Each *sweep* measures all distances anew, and then pushes downhill once.
//!
//! petgraph's flow algorithms give no bound on work and no cut. Here any partial flow gives a valid answer that
//! loses nothing, so the work can be capped.

use crate::graph::{Id, Lists, Table, id};

id!(
    /// Something that may be chosen.
    pub(super) Choice, "c"
);

#[derive(Default)]
pub(super) struct Closure {
    /// The cost of each choice, negative for a gain.
    pub(super) costs: Table<Choice, i64>,
    /// Pairs in which choosing the first requires the second.
    pub(super) implications: Vec<(Choice, Choice)>,
}

/// One end's view of an implication. It is packed, since sweeps do little but read these.
#[derive(Clone, Copy)]
struct Arc {
    other: Choice,
    /// Twice the implication's index, plus one if the arc runs against it.
    packed: u32,
}

/// The last sweep that reached a choice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sweep(u32);

const FAR: u32 = u32::MAX;

struct Flow {
    /// For each choice, the cost that is still unpaid there or, if negative, the supply that rests there.
    balances: Table<Choice, i64>,
    arcs: Lists<Arc>,
    /// What has moved along each implication.
    moved: Vec<i64>,
    sweep: Sweep,
    reached_in: Table<Choice, Sweep>,
    /// Whether no unpaid cost is within a choice's reach. That never changes back.
    is_stranded: Table<Choice, bool>,
    /// Steps to the nearest unpaid cost, as of this sweep.
    distances: Table<Choice, u32>,
    /// An estimate of how much more can be spent through each choice, in this sweep.
    room: Table<Choice, i64>,
}

impl Closure {
    /// For each choice, whether to make it. Among equally cheap answers, the smallest. The work done comes
    /// out of `budget`; if that runs out, the answer may not be the cheapest.
    pub(super) fn solve(self, budget: &mut usize) -> Table<Choice, bool> {
        let choices = self.costs.ids();
        let mut flow = Flow::new(self);
        for choice in choices.clone().chain(choices.clone().rev()) {
            flow.spend_nearby(choice);
        }

        // Supplies move only within what the sweep before has reached.
        let mut reached = Vec::from_iter(choices);
        loop {
            reached.retain(|&choice| flow.has_supply(choice) && !flow.is_stranded[choice]);
            let work = flow.reach(&mut reached);
            let nearest_first = flow.measure(&reached);
            *budget = budget.saturating_sub(work);
            if nearest_first.is_empty() || *budget == 0 {
                return flow.answer();
            }
            for &choice in nearest_first.iter().rev() {
                flow.spend_downhill(choice);
            }
        }
    }
}

impl Arc {
    fn new(other: Choice, implication: usize, is_along: bool) -> Self {
        Self { other, packed: 2 * implication as u32 + u32::from(!is_along) }
    }

    fn implication(self) -> usize {
        self.packed as usize / 2
    }

    fn is_along(self) -> bool {
        self.packed.is_multiple_of(2)
    }
}

impl Flow {
    fn new(Closure { costs, implications }: Closure) -> Self {
        let len = costs.len();
        let ends = implications.iter().enumerate().flat_map(|(index, &(from, to))| {
            [(from.index(), Arc::new(to, index, true)), (to.index(), Arc::new(from, index, false))]
        });
        Self {
            balances: costs,
            arcs: Lists::grouped(len, ends),
            moved: vec![0; implications.len()],
            sweep: Sweep(0),
            reached_in: Table::filled(len, Sweep(0)),
            is_stranded: Table::filled(len, false),
            distances: Table::filled(len, FAR),
            room: Table::filled(len, 0),
        }
    }

    fn has_supply(&self, choice: Choice) -> bool {
        self.balances[choice] < 0
    }

    /// Anything can move along an implication, and against it what has moved along it so far.
    fn capacity(&self, implication: usize, is_along: bool) -> i64 {
        if is_along { i64::MAX } else { self.moved[implication] }
    }

    fn send(&mut self, from: Choice, arc: Arc, amount: i64) {
        debug_assert!((0..=self.capacity(arc.implication(), arc.is_along())).contains(&amount));
        self.moved[arc.implication()] += if arc.is_along() { amount } else { -amount };
        self.balances[from] += amount;
        self.balances[arc.other] -= amount;
    }

    /// Pays neighbours' costs, and passes a gain on where it has only one way to go. That settles chains.
    fn spend_nearby(&mut self, choice: Choice) {
        if !self.has_supply(choice) {
            return;
        }
        let has_one_way = self.arcs[choice].iter().filter(|arc| arc.is_along()).count() == 1;
        for index in 0..self.arcs[choice].len() {
            let arc = self.arcs[choice][index];
            if arc.is_along() {
                let wanted = if has_one_way { i64::MAX } else { self.balances[arc.other].max(0) };
                self.send(choice, arc, wanted.min(-self.balances[choice]));
            }
        }
    }

    /// Starts a sweep: extends `reached`, breadth first, by all that its choices can send to, stranded ones
    /// aside. Returns the work done.
    fn reach(&mut self, reached: &mut Vec<Choice>) -> usize {
        self.sweep.0 += 1;
        for &choice in reached.iter() {
            self.reached_in[choice] = self.sweep;
        }
        let mut work = 0;
        let mut next = 0;
        while let Some(&choice) = reached.get(next) {
            for arc in &self.arcs[choice] {
                let is_new = self.reached_in[arc.other] != self.sweep && !self.is_stranded[arc.other];
                if is_new && self.capacity(arc.implication(), arc.is_along()) > 0 {
                    self.reached_in[arc.other] = self.sweep;
                    reached.push(arc.other);
                }
            }
            work += 1 + self.arcs[choice].len();
            next += 1;
        }
        work
    }

    /// Searches backward from the unpaid costs. Lists the reached choices that can send to one, nearest
    /// first, and strands the others.
    fn measure(&mut self, reached: &[Choice]) -> Vec<Choice> {
        let mut nearest_first = Vec::new();
        for &choice in reached {
            let unpaid = self.balances[choice].max(0);
            self.room[choice] = unpaid;
            self.distances[choice] = if unpaid > 0 { 0 } else { FAR };
            nearest_first.extend((unpaid > 0).then_some(choice));
        }
        let mut next = 0;
        while let Some(&receiver) = nearest_first.get(next) {
            let distance = self.distances[receiver] + 1;
            let room = self.room[receiver];
            for arc in &self.arcs[receiver] {
                let sender = arc.other;
                let capacity = self.capacity(arc.implication(), !arc.is_along());
                if self.reached_in[sender] == self.sweep && capacity > 0 && self.distances[sender] >= distance
                {
                    nearest_first.extend((self.distances[sender] == FAR).then_some(sender));
                    self.distances[sender] = distance;
                    self.room[sender] = self.room[sender].saturating_add(room.min(capacity));
                }
            }
            next += 1;
        }
        for &choice in reached {
            self.is_stranded[choice] = self.distances[choice] == FAR;
        }
        nearest_first
    }

    /// Pushes the supply of `choice` to neighbours that are nearer to an unpaid cost.
    fn spend_downhill(&mut self, choice: Choice) {
        for index in 0..self.arcs[choice].len() {
            if !self.has_supply(choice) {
                return;
            }
            let arc = self.arcs[choice][index];
            if self.reached_in[arc.other] == self.sweep && self.distances[arc.other] < self.distances[choice]
            {
                let capacity = self.capacity(arc.implication(), arc.is_along());
                let amount = capacity.min(self.room[arc.other]).min(-self.balances[choice]);
                self.room[arc.other] -= amount;
                self.send(choice, arc, amount);
            }
        }
    }

    /// The supplies that can pay no cost, and all that they reach.
    fn answer(mut self) -> Table<Choice, bool> {
        let is_unspent = |&choice: &Choice| self.has_supply(choice) && self.is_stranded[choice];
        let mut chosen: Vec<_> = self.balances.ids().filter(is_unspent).collect();
        self.is_stranded = Table::filled(self.balances.len(), false);
        self.reach(&mut chosen);
        self.reached_in.values().map(|&sweep| sweep == self.sweep).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 1000, ..Default::default() })]

        #[test]
        fn finds_the_smallest_cheapest_closure(
            costs in prop::collection::vec(-9i64..9, 9),
            implications in prop::collection::vec((0usize..9, 0usize..9), 0..16),
        ) {
            let implications: Vec<_> = implications.into_iter().filter(|(from, to)| from != to).collect();
            let has = |set: u32, choice: usize| set >> choice & 1 == 1;
            let mut closed = (0..1 << 9).filter(|&set| implications.iter().all(|&(from, to)| !has(set, from) || has(set, to)));
            let cost = |set| (0..9).filter(|&choice| has(set, choice)).map(|choice| costs[choice]).sum::<i64>();
            let best = closed.clone().min_by_key(|&set| (cost(set), set.count_ones())).unwrap();
            let solve = |mut budget| {
                let pairs = implications.iter().map(|&(from, to)| (Choice::from_index(from), Choice::from_index(to)));
                let closure = Closure { costs: costs.iter().copied().collect(), implications: pairs.collect() };
                let chosen = closure.solve(&mut budget);
                chosen.iter().map(|(choice, &is_chosen)| u32::from(is_chosen) << choice.index()).sum::<u32>()
            };
            prop_assert_eq!(solve(usize::MAX), best);

            let hurried = solve(1);
            prop_assert!(closed.any(|set| set == hurried) && cost(hurried) <= 0);
        }
    }
}
