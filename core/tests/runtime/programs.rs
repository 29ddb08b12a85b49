//! What small graphs lower to, and how running them fails.

use subgraft::runtime::{Array, Host, Input, Kernel, Output, Program};
use subgraft::{Backend, HookError, Model, ReasonKind, Settings};

use crate::naive::{Naive, NaiveHost, Ops, value, with_kernels};

const TWO_PARTS: &str = "g (float[2, 3] x) => (y) { a = Neg(x) b = Abs(a) y = Sub(b, a) }";

fn lower(text: &str, backends: &[std::sync::Arc<dyn Backend>]) -> Program {
    subgraft::lower(text.parse().unwrap(), backends, &Settings::default()).unwrap()
}

fn matrix() -> Array {
    Array::new(&[2, 3], &[1f32, -2., 3., -4., 5., -6.]).unwrap()
}

#[test]
fn the_listing_shows_views_reuse_and_lazy_buffers() {
    let text = "g (float[2, 3] x, float[rows, 3] z) => (y, x, d) {
        a = Neg(x) f = Flatten(a) b = Neg(f) c = Abs(b) y = Sub(c, x) d = Abs(z)
    }";
    insta::assert_snapshot!(lower(text, &[with_kernels("npu", &["Neg", "Sub"])]));
}

#[test]
fn a_graph_wholly_taken_by_kernels_needs_no_host() {
    struct Absent;
    impl Host for Absent {
        fn compile(&self, _: Model) -> Result<Box<dyn Kernel>, HookError> {
            Err("there is no host".into())
        }
    }
    let executable = lower(TWO_PARTS, &[with_kernels("npu", &["Neg", "Abs", "Sub"])]).load(&Absent).unwrap();
    let outputs = executable.run(&[("x", matrix().view().unwrap())]).unwrap();
    assert_eq!(value(outputs[0].view().unwrap()).1, [2., 0., 6., 0., 10., 0.]);
    let error = lower(TWO_PARTS, &[with_kernels("npu", &["Neg"])]).load(&Absent).err().unwrap();
    assert_eq!(error.to_string(), "cannot compile host#0");
}

#[test]
fn only_the_partition_that_fails_to_compile_goes_to_the_next_backend() {
    let picky = subgraft::backend_with_kernels("picky", Ops(&["Neg", "Sub"]), |subgraph| {
        if subgraph.inputs().len() > 1 { Err("too many operands".into()) } else { Ok(Naive::part(subgraph)) }
    });
    let backends = [picky, with_kernels("next", &["Neg", "Sub"])];
    let program = lower(TWO_PARTS, &backends);
    assert_eq!(
        Vec::from_iter(program.calls().iter().map(|call| &call.name)),
        ["picky#0", "host#0", "next#0"]
    );
    let refusals = program.partitioned().scopes().flat_map(|scope| scope.refusals());
    let failures = refusals.filter(|refusal| refusal.reason.kind() == ReasonKind::Compile);
    let failures: Vec<_> = failures.map(|refusal| format!("{}: {}", refusal.node, refusal.reason)).collect();
    assert_eq!(failures, ["`y` (Sub): its partition did not compile: too many operands"]);

    let mut strict = Settings::default();
    strict.strict = true;
    let error = subgraft::lower(TWO_PARTS.parse().unwrap(), &backends, &strict).err().unwrap();
    assert_eq!(error.to_string(), "backend `picky` failed in compile");
}

#[test]
fn wrong_inputs_are_named_with_what_was_expected() {
    let executable = lower(TWO_PARTS, &[]).load(&NaiveHost).unwrap();
    let wrong = [Array::new(&[3, 2], &[0f32; 6]).unwrap(), Array::new(&[2, 3], &[0f64; 6]).unwrap()];
    let fault = |inputs: &[_]| executable.run(inputs).unwrap_err().to_string();
    assert_eq!(fault(&[]), "the input `x` (f32[2, 3]) is missing");
    assert_eq!(fault(&[("x", wrong[0].view().unwrap())]), "the input `x` (f32[2, 3]) was given as f32[3, 2]");
    assert_eq!(fault(&[("x", wrong[1].view().unwrap())]), "the input `x` (f32[2, 3]) was given as f64[2, 3]");
    assert_eq!(
        fault(&[("X", matrix().view().unwrap())]),
        "the model has no input \"X\"; its inputs are `x` (f32[2, 3])"
    );
}

#[test]
fn an_input_with_a_default_may_be_left_out() {
    let text = "g (float[1, 2] w) => (y) <float[1, 2] w = {1, 2}> { y = Neg(w) }";
    let executable = lower(text, &[]).load(&NaiveHost).unwrap();
    let result = |inputs: &[_]| value(executable.run(inputs).unwrap()[0].view().unwrap()).1;
    assert_eq!(result(&[]), [-1., -2.]);
    assert_eq!(result(&[("w", Array::new(&[1, 2], &[3f32, 4.]).unwrap().view().unwrap())]), [-3., -4.]);
}

#[test]
fn a_kernel_that_writes_nothing_or_the_wrong_shape_fails_the_run() {
    struct Writes(Option<[i64; 1]>);
    impl Kernel for Writes {
        fn run(&self, _: &[Input<'_>], outputs: &mut [Output<'_>]) -> Result<(), HookError> {
            self.0.map(|dims| outputs[0].write::<f32>(&dims)).transpose()?;
            Ok(())
        }
    }
    let dynamic = TWO_PARTS.replace("[2, 3]", "[rows, 3]");
    for (text, dims, cause) in [
        (TWO_PARTS, None, "it did not write its output 0"),
        (TWO_PARTS, Some([6]), "the result is f32[2, 3], not f32[6]"),
        (&dynamic, Some([6]), "the result is f32[rows, 3], not f32[6]"),
    ] {
        let backend = subgraft::backend_with_kernels("bad", Ops(&["Neg"]), move |_| Ok(Writes(dims)));
        let executable = lower(text, &[backend]).load(&NaiveHost).unwrap();
        let mut runner = executable.runner().unwrap();
        let error = runner.run(&[matrix().view().ok()]).unwrap_err();
        assert_eq!(
            format!("{error}: {}", std::error::Error::source(&error).unwrap()),
            format!("bad#0 failed: {cause}")
        );
        assert!(runner.output(0).is_err());
    }
}

#[test]
fn an_in_place_pair_out_of_range_is_an_error() {
    struct Shares((usize, usize));
    impl Kernel for Shares {
        fn run(&self, _: &[Input<'_>], _: &mut [Output<'_>]) -> Result<(), HookError> {
            Ok(())
        }

        fn in_place(&self) -> Vec<(usize, usize)> {
            vec![(0, 0), self.0]
        }
    }
    for (input, output) in [(1, 0), (0, 1)] {
        let backend =
            subgraft::backend_with_kernels("bad", Ops(&["Neg"]), move |_| Ok(Shares((input, output))));
        let error =
            subgraft::lower(TWO_PARTS.parse().unwrap(), &[backend], &Settings::default()).err().unwrap();
        assert_eq!(error.to_string(), "cannot compile bad#0");
        let cause = std::error::Error::source(&error).unwrap().to_string();
        assert!(cause.starts_with(&format!("in_place pairs input {input} with output {output},")), "{cause}");
    }
}
