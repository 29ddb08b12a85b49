//! The pass over a graph: it applies each node's formula, and names the lengths that are left unknown.

use hashbrown::HashMap;

use super::constants::small_constant;
use super::formula::{Dims, Formula, is_float};
use super::memo::{Memo, looks_beyond_facts};
use super::site::Site;
use super::{SMALL, ops};
use crate::graph::{
    Dim, ElemType, Element, Fact, Function, Functions, Graph, Id, NodeId, NodeView, Op, Scaling, Tensor,
    Type, ValueId, ValueView,
};

/// The nodes that calls and repeated visits to loop bodies may add to the work, beyond `FUEL_PER_NODE`.
const FUEL: usize = 1_000_000;
const FUEL_PER_NODE: usize = 16;

/// Names that exporters give to any dynamic axis, and which so tell nothing of one.
const PLACEHOLDERS: [&str; 5] = ["", "?", "*", "-1", "None"];

pub(super) struct Walk<'m> {
    functions: &'m Functions,
    /// The number of the next fresh symbol.
    pub(super) symbols: u32,
    /// The symbol for each length and bits of a scale.
    scaled: HashMap<(Dim, u32), Dim>,
    pub(super) fuel: usize,
    pub(super) calls: Vec<&'m Op>,
}

#[derive(Clone, Copy)]
enum Step<'m> {
    Formula { formula: Formula, opset: i64, may_recall: bool },
    Call(&'m Function),
    Other,
}

impl<'m> Walk<'m> {
    pub(super) fn new(functions: &'m Functions, nodes: usize) -> Self {
        Self {
            functions,
            symbols: 0,
            scaled: HashMap::new(),
            fuel: FUEL + FUEL_PER_NODE * nodes,
            calls: Vec::new(),
        }
    }

    pub(super) fn main(&mut self, graph: &mut Graph) {
        let mut counts = HashMap::new();
        let inputs = graph.inputs().map(|input| match input.ty() {
            ty @ Type::Tensor(..) => ty.map_dims(&mut |dim| input_length(dim, &mut counts)).into(),
            // The items of a sequence may differ in a length although it has a name.
            ty => ty.only_fixed().into(),
        });
        let inputs = inputs.collect();
        self.graph(graph, inputs);
    }

    /// Infers `graph` from facts about its inputs. Those about its captures must be in place.
    pub(super) fn graph(&mut self, graph: &mut Graph, inputs: Vec<Fact>) {
        let mut inputs = inputs.into_iter();
        for input in graph.inputs().map(ValueId::from).collect::<Vec<_>>() {
            self.set(graph, input, inputs.next().unwrap_or_default());
        }
        for value in graph.initializers().map(ValueId::from).collect::<Vec<_>>() {
            read_constant(graph, value);
        }
        let steps: Vec<_> = graph.distinct_ops().map(|op| self.step(graph, op)).collect();
        let mut memo = Memo::default();
        for position in 0..graph.schedule().len() {
            let node = graph.schedule()[position];
            if graph.node(node).fusion().is_none() {
                self.node(graph, node, &steps, &mut memo);
                continue;
            }
            for leaf in graph.node(node).leaves().map(NodeId::from).collect::<Vec<_>>() {
                self.node(graph, leaf, &steps, &mut memo);
            }
        }
    }

    fn step(&self, graph: &Graph, op: &Op) -> Step<'m> {
        match (ops::formula(op).zip(graph.opsets().version(op.domain())), self.functions.get(op)) {
            (Some((formula, opset)), None) => {
                Step::Formula { formula, opset, may_recall: !looks_beyond_facts(op) }
            }
            (None, Some(function)) => Step::Call(function),
            // Where a function hides a known operator, runtimes differ in which they run.
            _ => Step::Other,
        }
    }

    #[inline]
    fn node(&mut self, graph: &mut Graph, node: NodeId, steps: &[Step<'m>], memo: &mut Memo) {
        let facts = match &steps[graph.node(node).op_id().index()] {
            _ if graph.node(node).has_bodies() => self.control(graph, node),
            Step::Formula { formula, opset, may_recall } => {
                return self.formula(graph, node, formula, *opset, may_recall.then_some(memo));
            }
            Step::Call(function) => self.call(graph.node(node), function),
            Step::Other => None,
        };
        let mut facts = facts.into_iter().flatten();
        let slots = graph.node(node).outputs().len();
        for slot in 0..slots {
            let fact = facts.next().unwrap_or_default();
            let node = graph.node(node);
            let Some(value) = node.output(slot) else { continue };
            let is_unknown = fact.ty == Type::Unknown && !node.has_bodies();
            let stated = is_unknown.then(|| stated_type(node, value)).flatten();
            self.set(graph, value.id(), stated.map_or(fact, Fact::from));
        }
    }

    /// Applies the `formula` of `node`, unless the `memo` knows what it gives.
    #[inline]
    fn formula(
        &mut self,
        graph: &mut Graph,
        id: NodeId,
        formula: &Formula,
        opset: i64,
        memo: Option<&mut Memo>,
    ) {
        let node = graph.node(id);
        let only_result = node.output(0).filter(|_| node.outputs().len() == 1);
        let mut asked = memo.zip(only_result.map(ValueId::from));
        if let Some((memo, result)) = &mut asked
            && let Some(known) = memo.recall(node, graph.value(*result))
        {
            graph.set_fact_id(*result, known);
            debug_assert!(agrees(formula, Site { node: graph.node(id), opset, output: 0 }, *result));
            return;
        }
        let symbols = self.symbols;
        let finish = |ty, site: Site<'_>| self.name_lengths(ty, |axis| ops::scaling(site, axis));
        let tried_folding = apply(graph, id, formula, opset, finish);
        // A fresh symbol is this node's alone, and folding reads the contents of its operands.
        if let Some((memo, result)) = asked.filter(|_| self.symbols == symbols && !tried_folding) {
            memo.remember(graph.value(result).fact_id());
        }
    }

    fn set(&mut self, graph: &mut Graph, value: ValueId, fact: Fact) {
        let ty = self.name_lengths(or_declared(fact.ty, graph.value(value).ty()), |_| None);
        graph.set_fact(value, Fact { ty, ..fact });
    }

    /// Gives a tensor's unknown lengths fresh symbols. The items of a sequence may differ, and get none.
    #[inline]
    fn name_lengths(&mut self, ty: Type, scaling: impl Fn(usize) -> Option<Scaling>) -> Type {
        let Some(dims) = ty.dims().filter(|dims| dims.iter().any(|dim| dim.least() < 0)) else { return ty };
        let named = dims.iter().enumerate().map(|(axis, dim)| match dim.as_length() {
            Dim::Unknown if self.symbols < u32::MAX => self.symbol(scaling(axis)),
            length => length,
        });
        Type::tensor(ty.elem(), named)
    }

    /// A fresh symbol, or the one that stands for the same scaling already.
    fn symbol(&mut self, scaling: Option<Scaling>) -> Dim {
        let key = scaling.as_ref().map(|scaling| (scaling.length.clone(), scaling.scale.to_bits()));
        let fresh = || {
            self.symbols += 1;
            Dim::scaled(self.symbols - 1, scaling)
        };
        match key {
            Some(key) => self.scaled.entry(key).or_insert_with(fresh).clone(),
            None => fresh(),
        }
    }
}

/// The type that the file states for a `result` of a `node` that inference does not know.
fn stated_type(node: NodeView<'_>, result: ValueView<'_>) -> Option<Type> {
    let stated = node.graph().stated_types.get(result.name())?;
    // A fixed shape after one that varies is most often left over from before the inputs were made dynamic.
    let varies = |value: ValueView<'_>| value.ty().rank().is_some() && !value.ty().is_static();
    let may_be_stale = stated.is_static() && node.reads().any(varies) && node.saved_kernel().is_none();
    // A name does not tie a length to that of an input.
    Some(if may_be_stale { stated.map_dims(&mut |_| Dim::Unknown) } else { stated.only_fixed() })
}

/// The length of an axis of an input. Runtimes do not hold axes of one name to one length, and exporters
/// reuse names, so each axis is a symbol of its own. `counts` says how often each name has come.
fn input_length(declared: &Dim, counts: &mut HashMap<String, u32>) -> Dim {
    let Dim::Symbolic(symbolic) = declared else { return declared.as_length() };
    let name = symbolic.to_string();
    if PLACEHOLDERS.contains(&name.as_str()) || declared.any_symbol(&mut |symbol| symbol.name().is_none()) {
        return Dim::Unknown;
    }
    let count = counts.entry_ref(&name).or_default();
    *count += 1;
    Dim::namesake(&name, *count - 1)
}

/// Whether `formula` gives the axes and elements that `result` has.
fn agrees(formula: &Formula, site: Site<'_>, result: ValueId) -> bool {
    let (fresh, known) = (formula.at(site), site.node.graph().fact(result));
    fresh.ty.dims() == known.ty.dims() && fresh.elements == known.elements
}

/// Sets the facts of a node's results. Returns whether it tried to compute one from constants.
#[inline]
pub(super) fn apply(
    graph: &mut Graph,
    node: NodeId,
    formula: &Formula,
    opset: i64,
    mut finish: impl FnMut(Type, Site<'_>) -> Type,
) -> bool {
    let mut tried_folding = false;
    let slots = graph.node(node).outputs().len();
    for output in 0..slots {
        let node = graph.node(node);
        let Some(value) = node.output(output) else { continue };
        let site = Site { node, opset, output };
        let fact = formula.at(site);
        let is_integral = matches!(fact.ty.elem(), ElemType::I64 | ElemType::I32 | ElemType::Bool);
        let may_be_constant =
            is_integral && fact.elements.is_none() && node.input(0).is_some_and(is_untracked);
        let id = value.id();
        graph.set_fact(id, Fact { ty: finish(or_declared(fact.ty, value.ty()), site), ..fact });
        if may_be_constant && let Some(tensor) = small_constant(graph.value(id)) {
            graph.set_fact(id, Fact { ty: tensor.ty(), elements: elements(&tensor) });
        }
        tried_folding |= may_be_constant;
    }
    tried_folding
}

/// Whether `value` may have contents that its elements do not tell: fractions, or too many numbers.
#[inline]
pub(super) fn is_untracked(value: ValueView<'_>) -> bool {
    is_float(value.ty().elem()) || (value.constant().is_some() && value.elements().is_none())
}

/// Fills in from a declared type what cannot go stale: a runtime refuses a wrong kind or element type.
#[inline]
fn or_declared(inferred: Type, declared: &Type) -> Type {
    match inferred {
        Type::Unknown => declared.without_shape(),
        Type::Tensor(ElemType::Unknown, shape) => Type::Tensor(declared.elem(), shape),
        _ => inferred,
    }
}

/// Records the elements of `value`, if it is a small constant of integers.
pub(super) fn read_constant(graph: &mut Graph, value: ValueId) {
    // The type is at hand, while a look at each weight's tensor would miss the cache.
    if graph.value(value).ty().elem() != ElemType::F32
        && let Some(elements) = graph.value(value).constant().and_then(elements)
    {
        let ty = graph.value(value).ty().clone();
        graph.set_fact(value, Fact { ty, elements: Some(elements) });
    }
}

/// The elements of a small tensor of integers.
pub(super) fn elements(tensor: &Tensor) -> Option<Dims> {
    fn read<T: Element + Into<i64>>(tensor: &Tensor) -> Option<Dims> {
        let bytes = (tensor.element_count()? <= SMALL as u64).then(|| tensor.bytes())??;
        Some(T::decode(bytes).map(|element| Dim::Fixed(element.into())).collect())
    }
    match tensor.elem() {
        ElemType::I64 => read::<i64>(tensor),
        ElemType::I32 => read::<i32>(tensor),
        ElemType::Bool => read::<u8>(tensor),
        _ => None,
    }
}
