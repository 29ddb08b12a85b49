//! From a partitioned graph to instructions.

use hashbrown::HashMap;

use super::array::byte_len;
use super::program::Code;
use super::{
    Access, Buffer, BufferId, BufferKind, Call, Instruction, Kernels, MemoryPlan, Program, RunError, verify,
};
use crate::graph::{Dim, Graph, NodeView, Table, Type, ValueId, ValueView};
use crate::infer::Sizes;
use crate::partition::Partitioned;
use crate::stages::{Stage, stages_apart};

enum Step {
    View { from: ValueId, to: ValueId },
    Call(usize),
}

impl Step {
    fn as_view(&self) -> Option<(ValueId, ValueId)> {
        if let Self::View { from, to } = *self { Some((from, to)) } else { None }
    }
}

impl Program {
    pub(crate) fn new(partitioned: Partitioned, kernels: &Kernels) -> Result<Self, RunError> {
        let _span = tracing::info_span!("lower").entered();
        let graph = partitioned.model().graph();
        check_sizes(graph)?;
        let (mut steps, mut calls) = (Vec::new(), Vec::new());
        let mut counts = vec![0; partitioned.backends().len() + 1];
        for stage in stages_apart(graph, |node| as_view(node).is_some()) {
            if let (&[node], None) = (&stage.nodes[..], stage.backend)
                && let Some(view) = as_view(graph.node(node))
            {
                steps.push(view);
                continue;
            }
            let count = &mut counts[stage.backend.map_or(0, |backend| backend + 1)];
            let name = format!(
                "{}#{count}",
                stage.backend.map_or("host", |backend| &partitioned.backends()[backend])
            );
            *count += 1;
            steps.push(Step::Call(calls.len()));
            calls.push(call(graph, name, stage, kernels));
        }
        let code = Lowering::new(graph, &steps, &calls)?.code;
        verify::verify(&code).map_err(RunError::Invalid)?;
        let plan = MemoryPlan::new(&code)?;
        let views = steps.iter().filter_map(Step::as_view).map(|(from, to)| (to, from)).collect();
        Ok(Self { partitioned, code, calls, plan, views })
    }
}

/// A system may grant far more memory than it has, so an absurd shape must not reach the allocator.
fn check_sizes(graph: &Graph) -> Result<(), RunError> {
    const MAX_GIBIBYTES: u64 = 256;
    let sizes = Sizes::default();
    let is_huge =
        |value: &ValueView<'_>| value.ty().is_static() && sizes.bytes(value.ty()) > MAX_GIBIBYTES << 30;
    match graph.all_values().find(is_huge) {
        Some(value) => Err(RunError::TooLarge { value: value.to_string(), gibibytes: MAX_GIBIBYTES }),
        None => Ok(()),
    }
}

fn layout(ty: &Type) -> Option<(Vec<i64>, usize)> {
    let dims = ty.static_dims()?;
    byte_len(ty.elem(), &dims).ok().map(|size| (dims, size))
}

/// A node that only gives its operand another static shape needs no kernel.
fn as_view(node: NodeView<'_>) -> Option<Step> {
    let reshapes =
        matches!(node.op().standard()?, "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity");
    let (from, to) = node.input(0).zip(node.output(0)).filter(|_| reshapes && node.fusion().is_none())?;
    let is_dense = from.constant().is_none_or(|tensor| tensor.bytes().is_some());
    let is_alike = from.ty().elem() == to.ty().elem() && layout(from.ty())?.1 == layout(to.ty())?.1;
    // A target that varies may be wrong in some run, and only a kernel would notice.
    let is_settled = node.reads().skip(1).all(is_same_in_every_run);
    (is_dense && is_alike && is_settled).then_some(Step::View { from: from.id(), to: to.id() })
}

fn is_same_in_every_run(value: ValueView<'_>) -> bool {
    let are_fixed = |elements: &[Dim]| elements.iter().all(|element| element.fixed().is_some());
    value.constant().is_some() || value.elements().is_some_and(are_fixed)
}

fn call(
    graph: &Graph,
    name: String,
    Stage { backend, nodes, outputs, .. }: Stage,
    kernels: &Kernels,
) -> Call {
    let first = graph.node(nodes[0]);
    let kernel = kernels.of(first).cloned();
    let (inputs, outputs) = if kernel.is_some() {
        let ids = |slot: Option<ValueView<'_>>| slot.map(ValueId::from);
        (first.inputs().map(ids).collect(), first.outputs().map(ids).collect())
    } else {
        (graph.free_values(&nodes).into_iter().map(Some).collect(), outputs.into_iter().map(Some).collect())
    };
    Call { name, backend, nodes, inputs, outputs, kernel }
}

/// What the kernel of `call` says in [`Kernel::in_place`], which must be about operands that it has.
fn in_place(call: &Call) -> Result<Vec<(usize, usize)>, RunError> {
    let pairs = call.kernel.as_ref().map(|kernel| kernel.in_place()).unwrap_or_default();
    let (inputs, outputs) = (call.inputs.len(), call.outputs.len());
    let Some((input, output)) = pairs.iter().find(|&&(input, output)| input >= inputs || output >= outputs)
    else {
        return Ok(pairs);
    };
    let mistake = format!(
        "in_place pairs input {input} with output {output}, but the kernel's inputs end before {inputs} \
         and its outputs before {outputs}"
    );
    Err(RunError::Compile { call: call.name.clone(), source: mistake.into() })
}

struct Lowering<'g> {
    graph: &'g Graph,
    code: Code,
    buffers: Table<ValueId, Option<BufferId>>,
    /// For each value, how many steps still read it. An output of the graph is read for ever.
    reads_left: Table<ValueId, u32>,
    /// For each buffer, the one that owns its memory and, for an owner, how many live values are in it.
    owners: Table<BufferId, (BufferId, u32)>,
}

impl<'g> Lowering<'g> {
    fn new(graph: &'g Graph, steps: &[Step], calls: &[Call]) -> Result<Self, RunError> {
        let (buffers, reads_left) = (graph.value_table(None), graph.value_table(0));
        let mut lowering =
            Self { graph, code: Code::default(), buffers, reads_left, owners: Table::default() };
        let viewed = steps.iter().filter_map(Step::as_view).map(|(from, _)| from);
        let passed = calls.iter().flat_map(|call| call.inputs.iter().flatten().copied());
        viewed
            .chain(passed)
            .chain(graph.outputs().map(ValueId::from))
            .for_each(|value| lowering.reads_left[value] += 1);
        for (position, input) in graph.inputs().enumerate() {
            let buffer = lowering.add(input.id(), BufferKind::Input(position));
            lowering.bind(input.id(), buffer);
        }
        for step in steps {
            match *step {
                Step::View { from, to } => lowering.view(from, to),
                Step::Call(index) => lowering.call(index, &calls[index])?,
            }
        }
        lowering.code.outputs = graph.outputs().map(|value| lowering.result(value.id())).collect();
        Ok(lowering)
    }

    fn view(&mut self, from: ValueId, to: ValueId) {
        let source = self.buffer(from);
        let (view, source) = (self.add(to, BufferKind::View), self.owners[source].0);
        self.owners[view].0 = source;
        self.code.instructions.push(Instruction::View { view, source, offset: 0 });
        self.bind(to, view);
        self.release(from);
        self.drop_if_unread(to);
    }

    fn call(&mut self, index: usize, call: &Call) -> Result<(), RunError> {
        let mut inputs: Vec<_> =
            call.inputs.iter().map(|slot| slot.map(|value| (Access::In, self.buffer(value)))).collect();
        let mut shared = HashMap::new();
        for (input, output) in in_place(call)? {
            if let (Some(old), Some(new)) = (call.inputs[input], call.outputs[output])
                && let Some((access @ Access::In, buffer)) = &mut inputs[input]
                && !shared.contains_key(&output)
                && self.may_overwrite(old, *buffer, new)
            {
                *access = Access::InOut;
                shared.insert(output, *buffer);
            }
        }
        let (mut outputs, mut unused) = (Vec::new(), Vec::new());
        for (port, &value) in call.outputs.iter().enumerate() {
            let output = shared
                .get(&port)
                .map_or_else(|| (Access::Out, self.allocate(value, call)), |&buffer| (Access::InOut, buffer));
            match value {
                Some(value) => self.bind(value, output.1),
                None => unused.push(Instruction::Deallocate(output.1)),
            }
            outputs.push(output);
        }
        self.code.instructions.push(Instruction::Call { call: index, inputs, outputs });
        self.code.instructions.append(&mut unused);
        call.inputs.iter().flatten().for_each(|&value| self.release(value));
        call.outputs.iter().flatten().for_each(|&value| self.drop_if_unread(value));
        Ok(())
    }

    fn may_overwrite(&self, old: ValueId, buffer: BufferId, new: ValueId) -> bool {
        let owner = self.owners[buffer].0;
        let is_last_use = self.reads_left[old] == 1 && self.owners[owner].1 == 1;
        let is_in_arena = self.code.buffers[owner].kind == BufferKind::Activation
            && self.code.buffers[owner].layout.is_some();
        is_last_use && is_in_arena && self.code.buffers[buffer].ty == *self.graph.value(new).ty()
    }

    /// Allocates for a port. One that carries nothing may be of any type.
    fn allocate(&mut self, value: Option<ValueId>, call: &Call) -> BufferId {
        let some_result = call.outputs.iter().flatten().next().copied();
        let buffer = self.add(value.or(some_result).expect("a call has a result"), BufferKind::Activation);
        if value.is_none() {
            (self.code.buffers[buffer].ty, self.code.buffers[buffer].layout) = (Type::Unknown, None);
        }
        self.code.instructions.push(Instruction::Allocate(buffer));
        buffer
    }

    /// The buffer of a graph's output. The caller's memory is gone after the run, so that is copied.
    fn result(&mut self, value: ValueId) -> BufferId {
        let from = self.buffer(value);
        if !matches!(self.code.buffers[self.owners[from].0].kind, BufferKind::Input(_)) {
            return from;
        }
        let to = self.add(value, BufferKind::Activation);
        self.code.instructions.extend([Instruction::Allocate(to), Instruction::Copy { to, from }]);
        self.bind(value, to);
        to
    }

    /// The buffer of a value. Only constants have none before their first use.
    fn buffer(&mut self, value: ValueId) -> BufferId {
        self.buffers[value].unwrap_or_else(|| {
            let buffer = self.add(value, BufferKind::Constant);
            self.bind(value, buffer);
            buffer
        })
    }

    fn add(&mut self, value: ValueId, kind: BufferKind) -> BufferId {
        let ty = self.graph.value(value).ty().clone();
        let id = self.code.buffers.push(Buffer { layout: layout(&ty), ty, value, kind });
        self.owners.push((id, 0))
    }

    fn bind(&mut self, value: ValueId, buffer: BufferId) {
        self.buffers[value] = Some(buffer);
        let owner = self.owners[buffer].0;
        self.owners[owner].1 += 1;
    }

    fn release(&mut self, value: ValueId) {
        self.reads_left[value] -= 1;
        self.drop_if_unread(value);
    }

    fn drop_if_unread(&mut self, value: ValueId) {
        let Some(buffer) = self.buffers[value].filter(|_| self.reads_left[value] == 0) else { return };
        let owner = self.owners[buffer].0;
        self.owners[owner].1 -= 1;
        if self.owners[owner].1 == 0 && self.code.buffers[owner].kind == BufferKind::Activation {
            self.code.instructions.push(Instruction::Deallocate(owner));
        }
    }
}
