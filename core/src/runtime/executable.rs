//! A program with every kernel compiled and every constant at hand.

use std::ops::Range;
use std::sync::Arc;

use super::plan::Place;
use super::{
    Array, ArrayView, Buffer, BufferId, BufferKind, Call, Host, Input, Instruction, Kernel, Output, Program,
    RunError, Runner,
};
use crate::graph::{ElemType, Model, Table, Type, ValueView};

/// A [`Program`] that is ready to run. Threads may share it, each with a [`Runner`] of its own.
pub struct Executable {
    pub(super) program: Program,
    pub(super) kernels: Vec<Arc<dyn Kernel>>,
    pub(super) locations: Table<BufferId, Location>,
    pub(super) constants: Vec<Array>,
    /// For each input, the value that it has unless the caller gives one.
    defaults: Vec<Option<Array>>,
    /// For each call, the positions of its outputs, in the order of their places in memory.
    pub(super) write_orders: Vec<Vec<usize>>,
    /// For each call, what [`Output::may_be_private`] says of each of its outputs.
    pub(super) privacy: Vec<Vec<bool>>,
}

/// Where a buffer's contents are during a run.
pub(super) struct Location {
    pub(super) memory: Memory,
    /// None if the buffer is a whole array: a slot, an input or a constant.
    window: Option<Window>,
}

/// Some bytes of a [`Memory`], seen as a tensor.
pub(super) struct Window {
    pub(super) elem: ElemType,
    pub(super) dims: Vec<i64>,
    pub(super) bytes: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Memory {
    Arena,
    Slot(usize),
    Input(usize),
    Constant(usize),
}

impl Program {
    /// Has `host` compile each call that has no kernel. If there is none, `host` is not used.
    pub fn load(self, host: &dyn Host) -> Result<Executable, RunError> {
        let _span = tracing::info_span!("load").entered();
        let model = self.partitioned.model();
        let kernels = self.calls.iter().map(|call| kernel(call, model, host)).collect::<Result<_, _>>()?;

        let mut locations = Table::<BufferId, Location>::default();
        let mut constants = Vec::new();
        for id in self.code.buffers.ids() {
            let buffer = &self.code.buffers[id];
            locations.push(match (buffer.kind, self.memory.places[id]) {
                (_, Place::Arena(offset)) => Location::part(Memory::Arena, offset, buffer),
                (_, Place::Slot(slot)) => Location::whole(Memory::Slot(slot)),
                (BufferKind::Input(position), _) => Location::whole(Memory::Input(position)),
                (BufferKind::Constant, _) => {
                    let tensor = model.graph().value(buffer.value).constant();
                    constants.push(Array::from_tensor(tensor.ok_or(RunError::NeverWritten)?)?);
                    Location::whole(Memory::Constant(constants.len() - 1))
                }
                // A view gets its place from its instruction, below.
                _ => Location::whole(Memory::Arena),
            });
        }

        let mut write_orders = Vec::new();
        for instruction in &self.code.instructions {
            match *instruction {
                Instruction::View { view, source, offset } => {
                    let (memory, start) = locations[source].start();
                    locations[view] = Location::part(memory, start + offset, &self.code.buffers[view]);
                }
                Instruction::Call { ref outputs, .. } => {
                    let starts: Vec<_> = outputs.iter().map(|&(_, id)| locations[id].start()).collect();
                    let mut order = Vec::from_iter(0..outputs.len());
                    order.sort_by_key(|&port| starts[port]);
                    write_orders.push(order);
                }
                _ => {}
            }
        }

        let defaults = model.graph().inputs().map(|input| Array::from_tensor(input.stored()?).ok()).collect();
        let privacy = self.privacy();
        Ok(Executable { program: self, kernels, locations, constants, defaults, write_orders, privacy })
    }

    /// Finds the tensors that pass only between kernels of one backend.
    fn privacy(&self) -> Vec<Vec<bool>> {
        let graph = self.partitioned.model().graph();
        let mut devices = graph.node_table(None);
        for call in self.calls.iter().filter(|call| call.kernel.is_some()) {
            devices[call.nodes[0]] = call.backend;
        }
        let of_call = |call: &Call| {
            let device = devices[call.nodes[0]];
            let may_be_private = |value: ValueView<'_>| {
                let is_dense = matches!(value.ty(), Type::Tensor(elem, _) if *elem != ElemType::String);
                is_dense && !value.is_output() && value.readers().all(|reader| devices[reader.id()] == device)
            };
            let ports = call.outputs.iter().map(|port| port.map(|value| graph.value(value)));
            ports.map(|port| device.is_some() && port.is_some_and(may_be_private)).collect()
        };
        self.calls.iter().map(of_call).collect()
    }
}

/// The backend's kernel for `call`, or else the one that `host` compiles.
fn kernel(call: &Call, model: &Model, host: &dyn Host) -> Result<Arc<dyn Kernel>, RunError> {
    if let Some(kernel) = &call.kernel {
        return Ok(kernel.clone());
    }
    let outputs: Vec<_> = call.outputs.iter().flatten().copied().collect();
    let extract = model.extract(&call.nodes, &outputs);
    debug_assert!(extract.inputs.iter().eq(call.inputs.iter().flatten()), "operands are passed by position");
    let compiled = host.compile(extract.model);
    compiled
        .map(Arc::from)
        .map_err(|error| RunError::Compile { call: call.name.clone(), source: error.source })
}

impl Location {
    fn whole(memory: Memory) -> Self {
        Self { memory, window: None }
    }

    fn part(memory: Memory, offset: usize, buffer: &Buffer) -> Self {
        let layout = buffer.ty.static_dims().zip(buffer.size);
        let (dims, size) = layout.expect("a view or a part of the arena is static");
        Self { memory, window: Some(Window { elem: buffer.ty.elem(), dims, bytes: offset..offset + size }) }
    }

    fn start(&self) -> (Memory, usize) {
        (self.memory, self.window.as_ref().map_or(0, |window| window.bytes.start))
    }

    /// The window of a buffer in the arena.
    pub(super) fn window(&self) -> &Window {
        self.window.as_ref().expect("a buffer in the arena has a window")
    }

    /// The buffer, given the array that is its memory.
    pub(super) fn part_of<'a>(&'a self, whole: ArrayView<'a>) -> ArrayView<'a> {
        self.window.as_ref().map_or(whole, |window| window.within(whole.bytes))
    }
}

impl Window {
    /// The tensor, given all bytes of its memory.
    pub(super) fn within<'a>(&'a self, memory: &'a [u8]) -> ArrayView<'a> {
        self.view(if self.bytes.is_empty() { &[] } else { &memory[self.bytes.clone()] })
    }

    /// The tensor, given its own bytes.
    pub(super) fn view<'a>(&'a self, bytes: &'a [u8]) -> ArrayView<'a> {
        ArrayView { elem: self.elem, dims: &self.dims, bytes, opaque: None }
    }
}

impl Executable {
    /// The program.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Allocates the memory for runs, one at a time.
    pub fn runner(&self) -> Result<Runner<'_>, RunError> {
        Runner::new(self)
    }

    /// Runs once, on inputs given by name, and returns the outputs in order.
    pub fn run(&self, inputs: &[(&str, ArrayView<'_>)]) -> Result<Vec<Array>, RunError> {
        let mut runner = self.runner()?;
        runner.run(&self.arrange(inputs)?)?;
        (0..self.program.code.outputs.len()).map(|position| runner.output(position)?.to_array()).collect()
    }

    /// Puts inputs given by name in the order that [`Runner::run`] takes.
    pub fn arrange<'a>(
        &self,
        inputs: &[(&str, ArrayView<'a>)],
    ) -> Result<Vec<Option<ArrayView<'a>>>, RunError> {
        let graph = self.program.partitioned.model().graph();
        let mut given: hashbrown::HashMap<_, _> = inputs.iter().copied().collect();
        let arranged = graph.inputs().map(|input| given.remove(input.name())).collect();
        match inputs.iter().find(|(name, _)| given.contains_key(name)) {
            None => Ok(arranged),
            Some(&(name, _)) => Err(RunError::unknown_input(name, graph)),
        }
    }

    /// Runs one of the program's [calls](Program::calls) alone, with a value for each of its inputs.
    #[doc(hidden)]
    pub fn run_call(&self, call: usize, inputs: &[Input<'_>]) -> Result<Vec<Array>, RunError> {
        let mut arrays = vec![Array::default(); self.program.calls[call].outputs.len()];
        self.invoke(call, inputs, &mut Vec::from_iter(arrays.iter_mut().map(Output::from)))?;
        Ok(arrays)
    }

    /// The model's input at `position`: the one that the caller gave, or else its default.
    pub(super) fn input<'a>(
        &'a self,
        position: usize,
        given: &[Option<ArrayView<'a>>],
    ) -> Option<ArrayView<'a>> {
        given.get(position).copied().flatten().or_else(|| self.defaults[position].as_ref()?.view().ok())
    }

    pub(super) fn invoke(
        &self,
        call: usize,
        inputs: &[Input<'_>],
        outputs: &mut [Output<'_>],
    ) -> Result<(), RunError> {
        let described = &self.program.calls[call];
        let failed = |source| RunError::Kernel { call: described.name.clone(), source };
        self.kernels[call].run(inputs, outputs).map_err(|error| failed(error.source))?;
        let mut ports = outputs.iter().zip(&described.outputs);
        match ports.position(|(output, value)| !output.is_written && value.is_some()) {
            Some(port) => Err(failed(format!("it did not write its output {port}").into())),
            None => Ok(()),
        }
    }
}
