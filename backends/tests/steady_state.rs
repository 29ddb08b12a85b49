//! A steady-state run allocates nothing on any thread. So this program has one test, and no harness.

use std::alloc::System;
use std::sync::Arc;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};
use subgraft::Settings;
use subgraft::runtime::Array;
use subgraft_backends::elementwise::Elementwise;
use subgraft_backends::onnxruntime::OnnxRuntime;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// It has several sweeps, temporaries and two outputs, and is large enough for threads.
const MODEL: &str = "g (f32[64, 1000] x, f32[64, 1] w) => (y, z) {
    r = Reciprocal(w)  a = Mul(x, r)  y = Sin(a)  b = Tanh(y)  c = Erf(b)  d = Add(c, x)
    e = Softmax(d)  t = Transpose(e)  u = Softmax(t)  z = Concat(u, t) <axis = 1>
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (x, w) = (Array::new(&[64, 1000], &vec![3f32; 64_000])?, Array::new(&[64, 1], &[2f32; 64])?);
    let inputs = [Some(x.view()?), Some(w.view()?)];
    for (threads, max_nodes) in [("1", None), ("1", Some(2)), ("2", None)] {
        let options = [("threads".into(), threads.into())].into_iter().collect();
        let mut settings = Settings::default();
        (settings.options, settings.max_nodes) = (options, max_nodes);
        let program = subgraft::lower(MODEL.parse()?, &[Arc::new(Elementwise)], &settings)?;
        let executable = program.load(&OnnxRuntime::default())?;
        let mut runner = executable.runner()?;
        runner.run(&inputs)?;

        let region = Region::new(ALLOCATOR);
        (0..10).try_for_each(|_| runner.run(&inputs))?;
        let Stats { allocations, reallocations, .. } = region.change();
        assert_eq!((allocations, reallocations), (0, 0), "with {threads} threads");
        assert!(runner.output(0)?.elements::<f32>()?.iter().all(|y| (y - 1.5f32.sin()).abs() < 1e-6));
    }
    a_call_with_many_operands()
}

/// The runner's lists of operands have no fixed size.
fn a_call_with_many_operands() -> Result<(), Box<dyn std::error::Error>> {
    const OUTPUTS: usize = 300;
    let names = Vec::from_iter((0..=OUTPUTS).map(|n| format!("v{n}")));
    let nodes = String::from_iter(names.windows(2).map(|pair| format!("{} = Neg({}) ", pair[1], pair[0])));
    let model = format!("g (f32[4] v0) => ({}) {{ {nodes} }}", names[1..].join(", "));
    let program = subgraft::lower(model.parse()?, &[Arc::new(Elementwise)], &Settings::default())?;
    assert_eq!(program.calls().len(), 1);
    let executable = program.load(&OnnxRuntime::default())?;
    let x = Array::new(&[4], &[1f32; 4])?;
    let inputs = [Some(x.view()?)];
    let mut runner = executable.runner()?;
    runner.run(&inputs)?;

    let region = Region::new(ALLOCATOR);
    runner.run(&inputs)?;
    let Stats { allocations, reallocations, .. } = region.change();
    assert_eq!((allocations, reallocations), (0, 0));
    for position in 0..OUTPUTS {
        let sign = if position % 2 == 0 { -1f32 } else { 1f32 };
        assert_eq!(runner.output(position)?.elements::<f32>()?, [sign; 4]);
    }
    Ok(())
}
