//! A property's grouping and limits, both ways.
#![allow(
    unsafe_op_in_unsafe_fn,
    reason = "nearly every line reads a pointer, under the codec's one contract"
)]

use subgraft::graph::{ElemType, Op};
use subgraft::{Gain, Grouping, Limits, Pattern, Step, Style, Unit};

use super::{Encoder, decode};
use crate::abi::*;

impl Encoder {
    pub(crate) fn grouping(&self, grouping: &Grouping) -> SubgraftGrouping {
        let (style, patterns) = match &grouping.style {
            Style::Merged => (SUBGRAFT_STYLE_MERGED, &[][..]),
            Style::Connected => (SUBGRAFT_STYLE_CONNECTED, &[][..]),
            Style::Patterns(patterns) => (SUBGRAFT_STYLE_PATTERNS, &patterns[..]),
            Style::Selector(_) => (SUBGRAFT_STYLE_SELECTOR, &[][..]),
        };
        let unit = |unit: &Unit| SubgraftUnit {
            leading: self.ops(&unit.leading),
            core: self.pattern(&unit.core),
            trailing: self.ops(&unit.trailing),
        };
        SubgraftGrouping {
            header: SubgraftHeader::of::<SubgraftGrouping>(),
            style,
            patterns: self.list(patterns.iter().map(|pattern| self.pattern(pattern))),
            units: self.list(grouping.units.iter().map(unit)),
        }
    }

    fn pattern(&self, pattern: &Pattern) -> SubgraftPattern {
        let step = |step: &Step| SubgraftStep {
            capture: self.text(&step.capture),
            ops: self.ops(&step.ops),
            optional: step.optional,
        };
        SubgraftPattern { name: self.text(&pattern.name), steps: self.list(pattern.steps.iter().map(step)) }
    }

    pub(crate) fn limits(&self, limits: &Limits) -> SubgraftLimits {
        let limit = |limit: Option<u64>| SubgraftLimit { is_set: limit.is_some(), value: limit.unwrap_or(0) };
        let count = |count: Option<usize>| limit(count.map(|count| count as u64));
        let codes = |types: &Vec<ElemType>| self.list(types.iter().map(|elem| elem.code()));
        SubgraftLimits {
            header: SubgraftHeader::of::<SubgraftLimits>(),
            min_nodes: count(limits.min_nodes),
            max_nodes: count(limits.max_nodes),
            max_inputs: count(limits.max_inputs),
            max_outputs: count(limits.max_outputs),
            max_memory: limit(limits.max_memory),
            max_partitions: count(limits.max_partitions),
            boundary_types: limits.boundary_types.as_ref().map_or(SubgraftList::NULL, codes),
            static_boundary: limits.static_boundary,
            no_ops: self.ops(&limits.no_ops),
            gain: self.optional(limits.gain.map(|gain| SubgraftGain {
                host_ops_per_second: gain.host_ops_per_second,
                backend_ops_per_second: gain.backend_ops_per_second,
                launch_seconds: gain.launch_seconds,
                transfer_bytes_per_second: gain.transfer_bytes_per_second,
            })),
        }
    }
}

/// `selector` gives the style of a property that grows its subgraphs.
pub(crate) unsafe fn read_grouping(
    flat: &SubgraftGrouping,
    selector: impl FnOnce() -> Result<Style, String>,
) -> Result<Grouping, String> {
    let style = match flat.style {
        SUBGRAFT_STYLE_MERGED => Style::Merged,
        SUBGRAFT_STYLE_CONNECTED => Style::Connected,
        SUBGRAFT_STYLE_PATTERNS => Style::Patterns(flat.patterns.get().iter().map(|p| pattern(p)).collect()),
        SUBGRAFT_STYLE_SELECTOR => selector()?,
        style => return Err(format!("there is no style {style}")),
    };
    let unit = |unit: &SubgraftUnit| Unit {
        leading: ops(unit.leading),
        core: pattern(&unit.core),
        trailing: ops(unit.trailing),
    };
    Ok(Grouping { style, units: flat.units.get().iter().map(unit).collect() })
}

unsafe fn pattern(flat: &SubgraftPattern) -> Pattern {
    let step = |step: &SubgraftStep| Step {
        capture: step.capture.lossy().into(),
        ops: ops(step.ops),
        optional: step.optional,
    };
    Pattern { name: flat.name.lossy().into(), steps: flat.steps.get().iter().map(step).collect() }
}

pub(super) unsafe fn ops(list: SubgraftList<SubgraftOp>) -> Vec<Op> {
    list.get().iter().map(|op| decode::op(op)).collect()
}

pub(crate) unsafe fn read_limits(flat: &SubgraftLimits) -> Limits {
    let count = |limit: SubgraftLimit| limit.is_set.then(|| limit.value.try_into().unwrap_or(usize::MAX));
    let types = flat.boundary_types.get().iter().map(|&code| ElemType::from_code(code.into()));
    Limits {
        min_nodes: count(flat.min_nodes),
        max_nodes: count(flat.max_nodes),
        max_inputs: count(flat.max_inputs),
        max_outputs: count(flat.max_outputs),
        max_memory: flat.max_memory.is_set.then_some(flat.max_memory.value),
        max_partitions: count(flat.max_partitions),
        boundary_types: (!flat.boundary_types.data.is_null()).then(|| types.collect()),
        static_boundary: flat.static_boundary,
        no_ops: ops(flat.no_ops),
        gain: flat.gain.as_ref().map(|gain| Gain {
            host_ops_per_second: gain.host_ops_per_second,
            backend_ops_per_second: gain.backend_ops_per_second,
            launch_seconds: gain.launch_seconds,
            transfer_bytes_per_second: gain.transfer_bytes_per_second,
        }),
    }
}
