//! A program with every kernel compiled and every constant at hand.

use std::ops::Range;
use std::sync::Arc;

use super::plan::Place;
use super::{
    Array, ArrayView, BufferId, BufferKind, Host, Input, Instruction, Kernel, Output, Program, RunError,
    Runner,
};
use crate::graph::{ElemType, Table};

/// A [`Program`] that is ready to run. Threads may share it, each with a [`Runner`] of its own.
pub struct Executable {
    pub(super) program: Program,
    pub(super) kernels: Vec<Arc<dyn Kernel>>,
    pub(super) locations: Table<BufferId, Location>,
    pub(super) constants: Vec<Array>,
    /// For each input, the value that it has unless the caller gives one.
    pub(super) defaults: Vec<Option<Array>>,
    /// For each call, the positions of its outputs, in the order of their places in memory.
    pub(super) write_orders: Vec<Vec<usize>>,
}

/// Where a buffer's contents are during a run.
#[derive(Clone)]
pub(super) struct Location {
    pub(super) memory: Memory,
    /// For the arena and for views: the type, the shape, and the bytes within `memory`.
    pub(super) window: Option<(ElemType, Vec<i64>, Range<usize>)>,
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
        let (model, code) = (self.partitioned.model(), &self.code);
        let mut kernels = Vec::new();
        for call in &self.calls {
            let on_host = || {
                let outputs: Vec<_> = call.outputs.iter().flatten().copied().collect();
                let extract = model.extract(&call.nodes, &outputs);
                debug_assert!(
                    extract.inputs.iter().eq(call.inputs.iter().flatten()),
                    "operands are passed by position"
                );
                host.compile(extract.model)
                    .map(Arc::from)
                    .map_err(|error| RunError::Compile { call: call.name.clone(), source: error.source })
            };
            kernels.push(call.kernel.clone().map_or_else(on_host, Ok)?);
        }

        let (mut locations, mut constants) = (Table::<BufferId, _>::default(), Vec::new());
        for id in code.buffers.ids() {
            let buffer = &code.buffers[id];
            let (memory, offset) = match (buffer.kind, self.plan.places[id]) {
                (_, Place::Arena(offset)) => (Memory::Arena, Some(offset)),
                (_, Place::Slot(slot)) => (Memory::Slot(slot), None),
                (BufferKind::Input(position), _) => (Memory::Input(position), None),
                (BufferKind::Constant, _) => {
                    let tensor =
                        model.graph().value(buffer.value).constant().ok_or(RunError::NeverWritten)?;
                    constants.push(Array::from_tensor(tensor)?);
                    (Memory::Constant(constants.len() - 1), None)
                }
                // A view gets its place from its instruction, below.
                _ => (Memory::Arena, Some(0)),
            };
            let window = offset
                .zip(buffer.layout.clone())
                .map(|(at, (dims, size))| (buffer.ty.elem(), dims, at..at + size));
            locations.push(Location { memory, window });
        }
        let mut write_orders = Vec::new();
        for instruction in &code.instructions {
            match *instruction {
                Instruction::View { view, source, offset } => {
                    let (memory, start) = locations[source].start();
                    locations[view].memory = memory;
                    if let Some((_, _, range)) = &mut locations[view].window {
                        *range = start + offset..start + offset + range.len();
                    }
                }
                Instruction::Call { ref outputs, .. } => {
                    let mut order = Vec::from_iter(0..outputs.len());
                    order.sort_by_key(|&port| locations[outputs[port].1].start());
                    write_orders.push(order);
                }
                _ => {}
            }
        }
        let defaults = model
            .graph()
            .inputs()
            .map(|input| input.stored().and_then(|tensor| Array::from_tensor(tensor).ok()));
        Ok(Executable {
            defaults: defaults.collect(),
            program: self,
            kernels,
            locations,
            constants,
            write_orders,
        })
    }
}

impl Location {
    fn start(&self) -> (Memory, usize) {
        (self.memory, self.window.as_ref().map_or(0, |(_, _, range)| range.start))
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
        let declared = self.program.partitioned.model().graph().inputs();
        let mut given: hashbrown::HashMap<_, _> = inputs.iter().copied().collect();
        let arranged = declared.clone().map(|input| given.remove(input.name())).collect();
        match inputs.iter().find(|(name, _)| given.contains_key(name)) {
            None => Ok(arranged),
            Some(&(name, _)) => Err(RunError::UnknownInput {
                name: name.into(),
                inputs: declared.map(|input| input.to_string()).collect::<Vec<_>>().join(", "),
            }),
        }
    }

    /// Runs one of the program's [calls](Program::calls) alone, with a value for each of its inputs.
    #[doc(hidden)]
    pub fn run_call(&self, call: usize, inputs: &[Input<'_>]) -> Result<Vec<Array>, RunError> {
        let mut arrays = vec![Array::default(); self.program.calls[call].outputs.len()];
        self.invoke(call, inputs, &mut Vec::from_iter(arrays.iter_mut().map(Output::from)))?;
        Ok(arrays)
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
        match outputs
            .iter()
            .zip(&described.outputs)
            .position(|(output, value)| !output.is_written && value.is_some())
        {
            Some(port) => Err(failed(format!("it did not write its output {port}").into())),
            None => Ok(()),
        }
    }
}
