//! Compiling a model ahead, and loading its kernels.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use subgraft::format::onnx;
use subgraft::runtime::{Array, Input, Kernel, Output};
use subgraft::{
    Backend, Compatibility, FusedNode, HookError, Model, Options, Settings, Subgraph, SubgraphProperty,
};

use crate::naive::{Naive, NaiveHost, Ops, value};

/// Owns its weights, and saves itself as the model of its subgraph.
struct Owner(Vec<u8>);

impl Kernel for Owner {
    fn run(&self, inputs: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
        let model = onnx::from_bytes(self.0.clone().into(), None)?;
        let operands = inputs.iter().flat_map(|input| input.array()).map(value).collect();
        for (output, result) in outputs.iter_mut().zip(Naive::whole(model.graph()).evaluate(operands)) {
            output.write(&result.0)?.copy_from_slice(&result.1);
        }
        Ok(())
    }

    fn owns_weights(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Option<Vec<u8>>, HookError> {
        Ok(Some(self.0.clone()))
    }
}

#[derive(Default)]
struct Npu {
    may_compile: bool,
    times_asked_for_compatibility: AtomicUsize,
}

impl Backend for Npu {
    fn name(&self) -> &str {
        "npu"
    }

    fn properties(&self, _: &Options) -> Result<Vec<Box<dyn SubgraphProperty>>, HookError> {
        Ok(vec![Box::new(Ops(&["Neg", "Sub"]))])
    }

    fn compile(
        &self,
        subgraph: &Subgraph<'_>,
        _: &FusedNode,
        _: &Options,
    ) -> Result<Option<Box<dyn Kernel>>, HookError> {
        assert!(self.may_compile);
        Ok(Some(Box::new(Owner(subgraph.to_onnx()?.into()))))
    }

    fn load(&self, saved: &[u8], _: &Options) -> Result<Box<dyn Kernel>, HookError> {
        Ok(Box::new(Owner(saved.into())))
    }

    fn compatibility(&self, _: &Options) -> Result<Compatibility, HookError> {
        self.times_asked_for_compatibility.fetch_add(1, Ordering::Relaxed);
        Ok(Compatibility::default())
    }
}

#[test]
fn a_compiled_model_runs_without_compiling_and_without_the_weights_that_kernels_own() {
    let text = "g (f32[2] x) => (y) <f32[2] w = {1, 2}, f32[2] shared = {-3, 4}> {
        a = Sub(w, x) h = Abs(a) k = Abs(shared) b = Sub(shared, h) y = Sub(b, k) }";
    let mut settings = Settings::default();
    settings.strict = true;
    let mut model: Model = text.parse().unwrap();
    // Compiling a compiled model changes nothing.
    for may_compile in [true, false] {
        let compiler = Arc::new(Npu { may_compile, ..Npu::default() });
        let compiled = subgraft::compile_ahead(model, &[compiler], &settings).unwrap();
        model = onnx::from_bytes(onnx::to_bytes(&compiled.model).unwrap(), None).unwrap();
        assert_eq!(Vec::from_iter(model.graph().initializers().map(|value| value.name())), ["shared"]);

        let loader = Arc::new(Npu::default());
        let program = subgraft::lower(model.clone(), &[loader.clone() as _], &settings).unwrap();
        assert_eq!(loader.times_asked_for_compatibility.load(Ordering::Relaxed), 1);
        let x = Array::new(&[2], &[0f32, 5.]).unwrap();
        let outputs = program.load(&NaiveHost).unwrap().run(&[("x", x.view().unwrap())]).unwrap();
        assert_eq!(value(outputs[0].view().unwrap()).1, [-7., -3.]);
    }
}
