//! From a partitioned graph to instructions.

use hashbrown::HashMap;

use super::array::byte_len;
use super::kernel::Layout;
use super::kernel::passed_operands;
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

impl Program {
    pub(crate) fn new(partitioned: Partitioned, kernels: &Kernels) -> Result<Self, RunError> {
        let _span = tracing::info_span!("lower").entered();
        let graph = partitioned.model().graph();
        check_sizes(graph)?;
        let mut steps = Vec::new();
        let mut calls = Vec::new();
        // The calls so far of the host, and then of each backend.
        let mut counts = vec![0; partitioned.backends().len() + 1];
        for stage in stages_apart(graph, |node| as_view(node).is_some()) {
            if let (&[node], None) = (&stage.nodes[..], stage.backend)
                && let Some((from, to)) = as_view(graph.node(node))
            {
                steps.push(Step::View { from, to });
                continue;
            }
            let count = &mut counts[stage.backend.map_or(0, |backend| backend + 1)];
            let runner = stage.backend.map_or("host", |backend| &partitioned.backends()[backend]);
            let name = format!("{runner}#{count}");
            *count += 1;
            steps.push(Step::Call(calls.len()));
            calls.push(call(graph, name, stage, kernels));
        }
        let code = Assembler::new(graph, &steps, &calls)?.code;
        verify::verify(&code).map_err(RunError::Invalid)?;
        let memory = MemoryPlan::new(&code)?;
        Ok(Self { partitioned, code, calls, memory })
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

fn static_size(ty: &Type) -> Option<usize> {
    byte_len(ty.elem(), &ty.static_dims()?).ok()
}

/// A node that only gives its operand another static shape needs no kernel. This is that operand and its result.
pub(super) fn as_view(node: NodeView<'_>) -> Option<(ValueId, ValueId)> {
    let reshapes =
        matches!(node.op().standard()?, "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity");
    let (from, to) = node.input(0).zip(node.output(0)).filter(|_| reshapes && node.fusion().is_none())?;
    let is_dense = from.constant().is_none_or(|tensor| tensor.bytes().is_some());
    let is_alike = from.ty().elem() == to.ty().elem() && static_size(from.ty())? == static_size(to.ty())?;
    // A target that varies may be wrong in some run, and only a kernel would notice.
    let is_settled = node.reads().skip(1).all(is_same_in_every_run);
    (is_dense && is_alike && is_settled).then_some((from.id(), to.id()))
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
    let layout = first.leaves().next().and_then(|member| kernels.layouts.get(&member.id()));
    let (inputs, outputs) = if let Some(Layout { operands, ports }) = layout {
        let inputs = operands.iter().map(|&slot| first.input(slot?).map(ValueId::from));
        (inputs.collect(), ports.iter().map(|&slot| first.output(slot?).map(ValueId::from)).collect())
    } else if let Some(kernel) = &kernel {
        let inputs = passed_operands(first, &**kernel).map(|slot| slot.map(ValueId::from));
        (inputs.collect(), first.outputs().map(|slot| slot.map(ValueId::from)).collect())
    } else {
        (graph.free_values(&nodes).into_iter().map(Some).collect(), outputs.into_iter().map(Some).collect())
    };
    Call { name, backend, nodes, inputs, outputs, kernel }
}

/// What the kernel of `call` says in `Kernel::in_place`, which must be about operands that it has.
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

/// Writes the instructions. By counting references, it frees a buffer once no value in it will be read.
struct Assembler<'g> {
    graph: &'g Graph,
    code: Code,
    buffers: Table<ValueId, Option<BufferId>>,
    /// For each value, how many steps still read it. An output of the graph is read for ever.
    reads_left: Table<ValueId, u32>,
    /// For each buffer, the one that owns its memory: itself, unless it is a view.
    owners: Table<BufferId, BufferId>,
    /// For each owner, how many live values are in its memory.
    tenants: Table<BufferId, u32>,
}

impl<'g> Assembler<'g> {
    fn new(graph: &'g Graph, steps: &[Step], calls: &[Call]) -> Result<Self, RunError> {
        let mut assembler = Self {
            graph,
            code: Code::default(),
            buffers: graph.value_table(None),
            reads_left: graph.value_table(0),
            owners: Table::default(),
            tenants: Table::default(),
        };
        let viewed = steps
            .iter()
            .filter_map(|step| if let Step::View { from, .. } = *step { Some(from) } else { None });
        let passed = calls.iter().flat_map(|call| call.inputs.iter().flatten().copied());
        for value in viewed.chain(passed).chain(graph.outputs().map(ValueId::from)) {
            assembler.reads_left[value] += 1;
        }
        for (position, input) in graph.inputs().enumerate() {
            let buffer = assembler.add(input.id(), BufferKind::Input(position));
            assembler.bind(input.id(), buffer);
        }
        for step in steps {
            match *step {
                Step::View { from, to } => assembler.view(from, to),
                Step::Call(index) => assembler.call(index, &calls[index])?,
            }
        }
        assembler.code.outputs = graph.outputs().map(|value| assembler.result(value.id())).collect();
        Ok(assembler)
    }

    fn view(&mut self, from: ValueId, to: ValueId) {
        let viewed = self.buffer(from);
        let source = self.owners[viewed];
        let view = self.add(to, BufferKind::View);
        self.owners[view] = source;
        self.code.instructions.push(Instruction::View { view, source, offset: 0 });
        self.bind(to, view);
        self.release(from);
        self.drop_if_unread(to);
    }

    fn call(&mut self, index: usize, call: &Call) -> Result<(), RunError> {
        let mut inputs: Vec<_> =
            call.inputs.iter().map(|slot| slot.map(|value| (Access::In, self.buffer(value)))).collect();
        // The buffer that each output takes over from an input, if it does.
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
        let mut outputs = Vec::new();
        let mut unused = Vec::new();
        for (port, &value) in call.outputs.iter().enumerate() {
            let (access, buffer) = match shared.get(&port) {
                Some(&buffer) => (Access::InOut, buffer),
                None => (Access::Out, self.allocate(value, call)),
            };
            match value {
                Some(value) => self.bind(value, buffer),
                None => unused.push(Instruction::Deallocate(buffer)),
            }
            outputs.push((access, buffer));
        }
        self.code.instructions.push(Instruction::Call { call: index, inputs, outputs });
        self.code.instructions.append(&mut unused);
        for &value in call.inputs.iter().flatten() {
            self.release(value);
        }
        for &value in call.outputs.iter().flatten() {
            self.drop_if_unread(value);
        }
        Ok(())
    }

    fn may_overwrite(&self, old: ValueId, buffer: BufferId, new: ValueId) -> bool {
        let owner = self.owners[buffer];
        let is_last_use = self.reads_left[old] == 1 && self.tenants[owner] == 1;
        let is_in_arena = self.code.buffers[owner].kind == BufferKind::Activation
            && self.code.buffers[owner].size.is_some();
        is_last_use && is_in_arena && self.code.buffers[buffer].ty == *self.graph.value(new).ty()
    }

    /// Allocates for a port. One that carries nothing may be of any type.
    fn allocate(&mut self, value: Option<ValueId>, call: &Call) -> BufferId {
        let some_result = call.outputs.iter().flatten().next().copied();
        let buffer = self.add(value.or(some_result).expect("a call has a result"), BufferKind::Activation);
        if value.is_none() {
            self.code.buffers[buffer].ty = Type::Unknown;
            self.code.buffers[buffer].size = None;
        }
        self.code.instructions.push(Instruction::Allocate(buffer));
        buffer
    }

    /// The buffer of a graph's output. The caller's memory is gone after the run, so that is copied.
    fn result(&mut self, value: ValueId) -> BufferId {
        let from = self.buffer(value);
        if !matches!(self.code.buffers[self.owners[from]].kind, BufferKind::Input(_)) {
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
        let id = self.code.buffers.push(Buffer { size: static_size(&ty), ty, value, kind });
        self.tenants.push(0);
        self.owners.push(id)
    }

    fn bind(&mut self, value: ValueId, buffer: BufferId) {
        self.buffers[value] = Some(buffer);
        self.tenants[self.owners[buffer]] += 1;
    }

    fn release(&mut self, value: ValueId) {
        self.reads_left[value] -= 1;
        self.drop_if_unread(value);
    }

    fn drop_if_unread(&mut self, value: ValueId) {
        let Some(buffer) = self.buffers[value].filter(|_| self.reads_left[value] == 0) else { return };
        let owner = self.owners[buffer];
        self.tenants[owner] -= 1;
        if self.tenants[owner] == 0 && self.code.buffers[owner].kind == BufferKind::Activation {
            self.code.instructions.push(Instruction::Deallocate(owner));
        }
    }
}
