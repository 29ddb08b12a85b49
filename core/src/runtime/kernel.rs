//! What a backend compiles a partition to.

use std::sync::Arc;

use hashbrown::HashMap;

use super::array::{byte_len, describe};
use super::{Array, ArrayView, Opaque, RunError};
use crate::graph::{ElemType, Element, Extract, Model, NodeId, NodeView, ValueView};
use crate::property::{HookError, Subgraph};

/// A compiled partition. It is made once and run many times, from several threads at once.
pub trait Kernel: Send + Sync {
    /// Computes `outputs` from `inputs`, which are the fused node's ports and operands as they were wired.
    /// Every output must be written.
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError>;

    /// Pairs of an input and an output that may share memory. The planner uses a pair only if the two have
    /// one static type and nothing else needs the input; the kernel then gets [`Input::InPlace`].
    /// A position that is out of range is an error.
    fn in_place(&self) -> Vec<(usize, usize)> {
        Vec::new()
    }

    /// Whether it has taken in all its constant operands. It then gets [`Input::Omitted`] in their places, and
    /// a compiled model leaves them out.
    fn owns_weights(&self) -> bool {
        false
    }

    /// The bytes from which [`Backend::load`](crate::Backend::load) makes this kernel again, if it can be saved.
    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        Ok(None)
    }

    /// For a provider's kernel: its own compiled model of the partition, whose nodes take the partition's place.
    #[doc(hidden)]
    fn compiled_model(&self) -> Option<Extract> {
        None
    }
}

/// The operands that the `kernel` of `partition` is given. One that is skipped, or that it owns, is none.
pub fn passed_operands<'g>(
    partition: NodeView<'g>,
    kernel: &dyn Kernel,
) -> impl Iterator<Item = Option<ValueView<'g>>> + use<'g> {
    let owns_weights = kernel.owns_weights();
    partition.inputs().map(move |slot| slot.filter(|value| !owns_weights || value.constant().is_none()))
}

/// Runs what has no kernel: the nodes that no backend took, and the partitions of backends with none.
pub trait Host {
    /// A kernel whose inputs and outputs are those of `model`.
    fn compile(&self, model: Model) -> Result<Box<dyn Kernel>, HookError>;
}

/// One operand of a [`Kernel`].
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Its contents.
    Array(ArrayView<'a>),
    /// It has the type of an output, and its contents are what writing that output starts with.
    InPlace {
        /// The position of the output.
        output: usize,
        /// The shape of both.
        dims: &'a [i64],
    },
    /// The operand was skipped, or is a weight that the kernel [owns](Kernel::owns_weights).
    Omitted,
}

/// Where a [`Kernel`] puts one result.
pub struct Output<'a> {
    target: Target<'a>,
    pub(super) is_written: bool,
    workers: Option<&'a dyn Workers>,
    may_be_private: bool,
    /// What was written in place of a tensor.
    private: Option<Opaque>,
}

enum Target<'a> {
    Planned { elem: ElemType, dims: &'a [i64], bytes: &'a mut [u8] },
    Array(&'a mut Array),
    Foreign { sink: &'a mut dyn Sink, planned: Option<(ElemType, &'a [i64])> },
}

/// Memory for an [`Output`] that belongs to someone else, such as another runtime.
pub trait Sink {
    /// Exactly the bytes of a tensor of this type and shape, aligned for its elements.
    fn allocate(&mut self, elem: ElemType, dims: &[i64]) -> Result<&mut [u8], RunError>;

    /// Takes a result that is not a tensor with elements of fixed size. By default, it is refused.
    fn set_opaque(&mut self, _value: Opaque) -> Result<(), RunError> {
        Err(must_be_tensor())
    }
}

fn must_be_tensor() -> RunError {
    RunError::Layout("the result must be a tensor, since more than its own backend reads it".into())
}

/// Threads that a [`Kernel`] can spread its work over.
pub trait Workers {
    /// Calls `job` at least once, on up to `threads` threads at a time, and waits for every call. So one
    /// call must be able to do all the work.
    fn run(&self, threads: usize, job: &(dyn Fn() + Sync));
}

impl<'a> Input<'a> {
    /// The contents, which an operand that is neither skipped nor in place always has.
    pub fn array(self) -> Result<ArrayView<'a>, RunError> {
        match self {
            Self::Array(array) => Ok(array),
            _ => Err(RunError::Layout("the operand is skipped or in place".into())),
        }
    }
}

impl<'a> Output<'a> {
    fn new(target: Target<'a>) -> Self {
        Self { target, is_written: false, workers: None, may_be_private: false, private: None }
    }

    pub(crate) fn foreign(sink: &'a mut dyn Sink, planned: Option<(ElemType, &'a [i64])>) -> Self {
        Self::new(Target::Foreign { sink, planned })
    }

    /// Lends the kernel that writes this output the threads of another runtime.
    pub fn with_workers(self, workers: &'a dyn Workers) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// The threads that the caller lends. Threads of the kernel's own would compete with them.
    pub fn workers(&self) -> Option<&'a dyn Workers> {
        self.workers
    }

    /// Whether only kernels of the same backend will read the result. Then a tensor may stay on the device, as
    /// a value of the backend's own for [`write_opaque`](Self::write_opaque), and they get that value.
    pub fn may_be_private(&self) -> bool {
        self.may_be_private
    }

    #[doc(hidden)]
    pub fn allowing_private(self, may_be_private: bool) -> Self {
        Self { may_be_private, ..self }
    }

    /// The private value that was written, if one was.
    #[doc(hidden)]
    pub fn take_private(&mut self) -> Option<Opaque> {
        self.private.take()
    }

    pub(super) fn planned(elem: ElemType, dims: &'a [i64], bytes: &'a mut [u8]) -> Self {
        Self::new(Target::Planned { elem, dims, bytes })
    }

    /// Gives the result its shape, and returns its elements to fill.
    pub fn write<T: Element>(&mut self, dims: &[i64]) -> Result<&mut [T], RunError> {
        match self.write_bytes(T::TYPE, dims)? {
            [] => Ok(&mut []),
            bytes => bytemuck::try_cast_slice_mut(bytes).map_err(|cause| RunError::Layout(cause.to_string())),
        }
    }

    /// Gives the result its type and shape, and returns its bytes to fill.
    pub fn write_bytes(&mut self, elem: ElemType, dims: &[i64]) -> Result<&mut [u8], RunError> {
        self.is_written = true;
        self.private = None;
        match &mut self.target {
            Target::Planned { elem: planned, dims: shape, bytes } if (*planned, *shape) == (elem, dims) => {
                Ok(bytes)
            }
            Target::Planned { elem: planned, dims: shape, .. } => Err(RunError::Layout(format!(
                "the result is {}, not {}",
                describe(*planned, shape),
                describe(elem, dims)
            ))),
            Target::Array(array) => array.write(elem, dims),
            Target::Foreign { sink, .. } => byte_len(elem, dims).and_then(|_| sink.allocate(elem, dims)),
        }
    }

    /// Sets the result to a value that is not a tensor with elements of fixed size, or that
    /// [stands for one](Self::may_be_private).
    pub fn write_opaque(&mut self, value: Opaque) -> Result<(), RunError> {
        match &mut self.target {
            _ if self.may_be_private => self.private = Some(value),
            Target::Array(array) => **array = value.into(),
            Target::Foreign { sink, planned: None } => sink.set_opaque(value)?,
            _ => return Err(must_be_tensor()),
        }
        self.is_written = true;
        Ok(())
    }

    /// Sets the result to a copy of `array`.
    pub fn copy_from(&mut self, array: ArrayView<'_>) -> Result<(), RunError> {
        match array.opaque {
            Some(opaque) => self.write_opaque(opaque.clone()),
            None => self.write_bytes(array.elem, array.dims).map(|bytes| bytes.copy_from_slice(array.bytes)),
        }
    }

    /// The type and shape that the result is planned to have, if they are static.
    pub fn planned_type(&self) -> Option<(ElemType, &'a [i64])> {
        match self.target {
            Target::Planned { elem, dims, .. } => Some((elem, dims)),
            Target::Foreign { planned, .. } => planned,
            Target::Array(_) => None,
        }
    }
}

impl<'a> From<&'a mut Array> for Output<'a> {
    fn from(array: &'a mut Array) -> Self {
        Self::new(Target::Array(array))
    }
}

/// The kernel of each partition that has one.
#[derive(Default)]
pub struct Kernels {
    /// A partition is compiled before it has a node, so its first member stands for it.
    by_first_member: HashMap<NodeId, Arc<dyn Kernel>>,
    /// For each compiled node whose kernel was loaded.
    pub(crate) layouts: HashMap<NodeId, Layout>,
}

/// How a kernel's operands and ports lie among the inputs and outputs of its node.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "engine", derive(serde::Serialize, serde::Deserialize))]
pub struct Layout {
    /// For each operand, the node's input. None if the operand is skipped, or a weight that the kernel owns.
    pub operands: Vec<Option<usize>>,
    /// For each port, the node's output. None if it carries nothing.
    pub ports: Vec<Option<usize>>,
}

impl Kernels {
    pub(crate) fn insert(&mut self, subgraph: &Subgraph<'_>, kernel: Option<Box<dyn Kernel>>) {
        self.by_first_member.extend(kernel.map(|kernel| (subgraph.nodes[0], kernel.into())));
    }

    /// The kernel of a fused node of the main graph.
    pub fn of(&self, partition: NodeView<'_>) -> Option<&Arc<dyn Kernel>> {
        self.by_first_member.get(&partition.fusion()?.members().next()?.id())
    }
}
