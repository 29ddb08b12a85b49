//! One session of ONNX Runtime as a kernel.

use std::collections::HashMap;
use std::ffi::CString;
use std::ptr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use ort::AsPointer;
use ort::environment::Environment;
use ort::memory::MemoryInfo;
use ort::session::Session;
use ort::session::builder::GraphOptimizationLevel;
use ort::sys::ONNXTensorElementDataType as Code;
use ort::value::{Outlet, ValueType};
use subgraft::format::{Access, SignalHold, onnx};
use subgraft::graph::{ElemType, Shape, Type};
use subgraft::runtime::{Input, Kernel, Output, Strings};
use subgraft::{HookError, Model};
use tempfile::TempDir;

use super::value::{self, Value, call};

pub(super) fn compile(
    environment: Environment,
    mut model: Model,
    optimize: bool,
) -> Result<Box<dyn Kernel>, HookError> {
    // ONNX Runtime infers an output that has no type, but refuses one that has half of one.
    let vague = model.graph().outputs().filter(|output| !is_complete(output.ty()));
    for output in vague.map(|output| output.id()).collect::<Vec<_>>() {
        model.declare(output, Type::Unknown);
    }
    if model.graph().inputs().all(|input| is_complete(input.ty())) {
        return Ok(Box::new(Sessions::new(environment, model, optimize)?));
    }
    Ok(Box::new(Deferred { environment, model, optimize, compiled: Mutex::default() }))
}

fn is_complete(ty: &Type) -> bool {
    match ty {
        Type::Sequence(item) | Type::Optional(item) => is_complete(item),
        _ => ty.elem() != ElemType::Unknown,
    }
}

/// A model with inputs of unknown type, which is compiled for the types that they turn out to have.
struct Deferred {
    environment: Environment,
    model: Model,
    optimize: bool,
    compiled: Mutex<HashMap<Vec<Type>, Arc<Sessions>>>,
}

impl Deferred {
    fn compiled_for(&self, inputs: &[Input<'_>]) -> Result<Arc<Sessions>, HookError> {
        let vague = self.model.graph().inputs().zip(inputs).filter(|(input, _)| !is_complete(input.ty()));
        let types = vague.clone().map(|(_, given)| value::type_of(given.array()?));
        let types = types.collect::<Result<Vec<_>, _>>()?;
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if !compiled.contains_key(&types) {
            let mut model = self.model.clone();
            for ((input, _), ty) in vague.zip(&types) {
                model.declare(input.id(), ty.clone());
            }
            let sessions = Sessions::new(self.environment.clone(), model, self.optimize)?;
            compiled.insert(types.clone(), sessions.into());
        }
        Ok(compiled[&types].clone())
    }
}

impl Kernel for Deferred {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        self.compiled_for(inputs)?.run(inputs, outputs)
    }
}

/// A call can meet a fault of the optimiser that the whole model does not. Then it runs unoptimised.
struct Sessions {
    environment: Environment,
    model: Model,
    optimized: Option<Compiled>,
    plain: OnceLock<Compiled>,
}

impl Sessions {
    fn new(environment: Environment, model: Model, optimize: bool) -> Result<Self, HookError> {
        let optimized =
            optimize.then(|| Compiled::new(&environment, &model, GraphOptimizationLevel::All).ok());
        let sessions = Self { environment, model, optimized: optimized.flatten(), plain: OnceLock::new() };
        if sessions.optimized.is_none() {
            sessions.plain()?;
        }
        Ok(sessions)
    }

    fn plain(&self) -> Result<&Compiled, HookError> {
        if let Some(plain) = self.plain.get() {
            return Ok(plain);
        }
        let plain = Compiled::new(&self.environment, &self.model, GraphOptimizationLevel::Disable)?;
        Ok(self.plain.get_or_init(|| plain))
    }
}

impl Kernel for Sessions {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        match &self.optimized {
            Some(optimized) if optimized.run(inputs, outputs).is_ok() => Ok(()),
            _ => self.plain()?.run(inputs, outputs),
        }
    }
}

struct Compiled {
    session: Session,
    memory: MemoryInfo<'static>,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    output_types: Vec<Type>,
    /// A container outlives the run, and may share the memory of an input.
    may_keep_inputs: bool,
    /// The files of a model that is too large for one message.
    _folder: Option<TempDir>,
}

impl Compiled {
    fn new(
        environment: &Environment,
        model: &Model,
        level: GraphOptimizationLevel,
    ) -> Result<Self, HookError> {
        let mut builder = Session::builder(environment)?
            .with_optimization_level(level)
            .map_err(<ort::Error>::from)?
            .with_env_allocators()
            .map_err(<ort::Error>::from)?;
        let (session, folder) = match onnx::to_bytes(model) {
            Err(onnx::Error::TooLarge) => {
                let _hold = SignalHold::begin();
                let folder = private_folder()?;
                let path = folder.path().join("model.onnx");
                onnx::write_new(model, &path, Access::OWNER)?;
                let session = builder.commit_from_file(path)?;
                // The session has read or mapped its weights, and only Windows cannot remove a mapped file.
                (session, cfg!(windows).then_some(folder))
            }
            bytes => (builder.commit_from_memory(&bytes?)?, None),
        };
        let names = |outlets: &[Outlet]| {
            outlets.iter().map(|outlet| CString::new(outlet.name())).collect::<Result<Vec<_>, _>>()
        };
        let output_types: Vec<_> = session.outputs().iter().map(|outlet| our_type(outlet.dtype())).collect();
        Ok(Self {
            inputs: names(session.inputs())?,
            outputs: names(session.outputs())?,
            may_keep_inputs: output_types.iter().any(|ty| !matches!(ty, Type::Tensor(..))),
            output_types,
            session,
            memory: MemoryInfo::default(),
            _folder: folder,
        })
    }
}

fn private_folder() -> std::io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".subgraft-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir()
}

fn our_type(ty: &ValueType) -> Type {
    match ty {
        ValueType::Tensor { ty, .. } => Type::Tensor(value::elem(Code::from(*ty) as i32), Shape::Unranked),
        ValueType::Sequence(item) => Type::Sequence(our_type(item).into()),
        ValueType::Optional(item) => Type::Optional(our_type(item).into()),
        _ => Type::Opaque,
    }
}

impl Kernel for Compiled {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        if (inputs.len(), outputs.len()) != (self.inputs.len(), self.outputs.len()) {
            return Err("the call and its session have different numbers of operands".into());
        }
        let (mut owned, mut operands, mut input_names) = (Vec::new(), Vec::new(), Vec::new());
        for (input, name) in inputs.iter().zip(&self.inputs) {
            let array = input.array()?;
            let bytes = ptr::from_ref(array.bytes()).cast_mut();
            let value = match array.opaque().map(|opaque| (opaque, opaque.downcast_ref::<Strings>())) {
                Some((_, Some(strings))) => Value::of_strings(strings)?,
                Some((opaque, None)) => {
                    // An empty optional is passed by leaving it out: ONNX Runtime would read through null.
                    let value = &value::container(opaque)?.value;
                    if value.is_present()? {
                        operands.push(value.0.cast_const());
                        input_names.push(name.as_ptr());
                    }
                    continue;
                }
                None if self.may_keep_inputs => Value::copy_of(array)?,
                // SAFETY: the input outlives this function, and a session does not write to its inputs.
                None => unsafe { Value::over(&self.memory, array.elem(), array.dims(), bytes)? },
            };
            operands.push(value.0.cast_const());
            input_names.push(name.as_ptr());
            owned.push(value);
        }
        let place = |output: &mut Output<'_>| match output.planned_type() {
            // SAFETY: planned memory outlives this function, which does not touch it again.
            Some((elem, dims)) => unsafe {
                Value::over(&self.memory, elem, dims, output.write_bytes(elem, dims)?)
            },
            None => Ok(Value::NONE),
        };
        let mut results = outputs.iter_mut().map(place).collect::<Result<Vec<_>, _>>()?;
        let output_names: Vec<_> = self.outputs.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: there is a name for each value, and `Run` may be called from several threads at once.
        unsafe {
            call!(Run(
                self.session.ptr().cast_mut(),
                ptr::null(),
                input_names.as_ptr(),
                operands.as_ptr(),
                operands.len(),
                output_names.as_ptr(),
                results.len(),
                results.as_mut_ptr().cast(),
            ))
        }?;
        for ((result, ty), name) in results.iter().zip(&self.output_types).zip(&self.outputs) {
            if matches!(ty, Type::Tensor(..)) && !result.is_present()? {
                return Err(format!("ONNX Runtime gave no value for `{}`", name.to_string_lossy()).into());
            }
        }
        let results = results.into_iter().zip(&self.output_types).zip(outputs);
        results
            .filter(|(_, output)| output.planned_type().is_none())
            .try_for_each(|((result, ty), output)| result.deliver(ty, output))
    }
}
