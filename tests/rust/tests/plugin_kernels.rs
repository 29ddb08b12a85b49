//! A kernel has the same values and threads linked and loaded.

use std::sync::Arc;

use subgraft::adapter::{Container, Contents};
use subgraft::runtime::{Array, Input, Kernel, Opaque, Output, Strings, Workers};
use subgraft::{Backend, HookError, Settings};
use subgraft_tests::plugin::{linked, loaded};

fn relay(backend: Arc<dyn Backend>, mode: &str) -> Arc<dyn Kernel> {
    let mut settings = Settings::default();
    settings.options = [("relay".into(), mode.into())].into_iter().collect();
    let model = "g (f32[2] x) => (y) { y = Relu(x) }".parse().unwrap();
    subgraft::lower(model, &[backend], &settings).unwrap().calls()[0].kernel.clone().unwrap()
}

fn run(kernel: &dyn Kernel, input: &Array) -> [Array; 4] {
    let mut results = <[Array; 4]>::default();
    kernel.run(&[Input::Array(input.view().unwrap())], &mut results.each_mut().map(Output::from)).unwrap();
    results
}

fn opaque(array: &Array) -> &Opaque {
    array.view().unwrap().opaque().unwrap()
}

fn text(array: &Array) -> &str {
    &opaque(array).downcast_ref::<Strings>().unwrap().elements[0]
}

struct Sequence(Result<Vec<Array>, &'static str>);

impl Contents for Sequence {
    fn items(&self) -> Result<Vec<Array>, HookError> {
        Ok(self.0.clone()?)
    }
}

fn sequence(items: Result<Vec<Array>, &'static str>) -> Array {
    Container::wrap(Sequence(items)).into()
}

#[test]
fn values_are_read_passed_on_wrapped_and_kept() {
    let strings =
        Array::from(Strings { dims: vec![1, 3], elements: ["é", "", "a\0b"].map(Into::into).into() });
    let numbers = Array::new(&[2], &[1u8, 2]).unwrap();
    let cases = [
        (strings.clone(), "[1, 3] é||a\0b"),
        (Strings { dims: vec![0], elements: vec![] }.into(), "[0] "),
        (numbers.clone(), "u8[2] [1, 2]"),
        (sequence(Ok(vec![numbers, strings, sequence(Ok(vec![]))])), "(u8[2] [1, 2], [1, 3] é||a\0b, ())"),
        (sequence(Err("unreadable")), "unreadable"),
        (Array::from(Arc::new(7) as Opaque), "the value is no sequence, map or optional"),
    ];
    for backend in [linked(), loaded()] {
        let (first, second, mut before) = (relay(backend.clone(), "on"), relay(backend, "on"), "");
        for (input, expected) in &cases {
            // The kernel reads its previous operand after that handle has gone.
            let [same, described, parcel, previous] = run(&*first, &input.clone());
            assert_eq!((text(&described), text(&previous)), (*expected, before));
            assert_eq!(text(&run(&*second, &same)[1]), *expected);
            assert_eq!(text(&run(&*second, &parcel)[1]), format!("parcel of {expected}"));
            if let Some(given) = input.view().unwrap().opaque().filter(|given| !given.is::<Strings>()) {
                assert!(Arc::ptr_eq(given, opaque(&same)));
            }
            before = expected;
        }
    }
}

#[test]
fn a_private_value_outlives_its_kernel_and_frees_what_it_holds() {
    for backend in [linked, loaded] {
        let held: Opaque = Arc::new(7);
        let parcel = run(&*relay(backend(), "on"), &held.clone().into())[2].clone();
        let same = run(&*relay(loaded(), "on"), &parcel)[0].clone();
        assert!(Arc::ptr_eq(opaque(&parcel), opaque(&same)));
        drop(parcel);
        assert!(Arc::strong_count(&held) > 1);
        drop(same);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}

struct Threads;

impl Workers for Threads {
    fn run(&self, threads: usize, job: &(dyn Fn() + Sync)) {
        std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(job)));
    }
}

struct Broken;

impl Workers for Broken {
    fn run(&self, _: usize, _: &(dyn Fn() + Sync)) {
        panic!("no threads");
    }
}

fn calls(kernel: &dyn Kernel, workers: Option<&dyn Workers>) -> Result<u64, String> {
    let mut result = Array::default();
    let output = workers.into_iter().fold(Output::from(&mut result), Output::with_workers);
    kernel.run(&[], &mut [output]).map_err(|error| error.to_string())?;
    Ok(result.view().unwrap().elements().unwrap()[0])
}

#[test]
fn threads_are_lent() {
    for kernel in [linked(), loaded()].map(|backend| relay(backend, "on")) {
        assert_eq!((calls(&*kernel, None), calls(&*kernel, Some(&Threads))), (Ok(0), Ok(3)));
    }
}

#[test]
fn a_panic_on_either_side_of_a_job_is_an_error() {
    let in_job = calls(&*relay(loaded(), "panic"), Some(&Threads)).unwrap_err();
    assert!(in_job.ends_with("in run: panic: as asked"), "{in_job}");
    let in_host = calls(&*relay(loaded(), "on"), Some(&Broken)).unwrap_err();
    assert!(in_host.ends_with("in run: the host's threads failed"), "{in_host}");
}

#[test]
fn a_loaded_kernel_keeps_its_bytes_whatever_the_caller_does_with_them() {
    let mut saved = vec![1, 2, 3];
    let kernel = loaded().load(&saved, &Default::default()).unwrap();
    saved.fill(0);
    assert_eq!(kernel.save().unwrap(), Some(vec![1, 2, 3]));
}
