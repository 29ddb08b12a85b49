//! Random regions against a naive evaluation, bit for bit.

use fastrand::Rng;
use subgraft::Settings;
use subgraft::runtime::{Access, Array, Instruction};

use crate::saving::{bits, reload};
use crate::{load, run, with_threads};

type Tensor = (Vec<i64>, Vec<f32>);
type Operator = (&'static str, usize, fn(&[f32]) -> f32);

const OPERATORS: [Operator; 9] = [
    ("Add", 2, |x| x[0] + x[1]),
    ("Sub", 2, |x| x[0] - x[1]),
    ("Mul", 2, |x| x[0] * x[1]),
    ("Div", 2, |x| x[0] / x[1]),
    ("Sum", 3, |x| x[0] + x[1] + x[2]),
    ("Sum", 1, |x| x[0]),
    ("Neg", 1, |x| -x[0]),
    ("Tan", 1, |x| x[0].tan()),
    ("Softsign", 1, |x| x[0] / (1.0 + x[0].abs())),
];

/// The inputs come first among the values; each node adds one.
struct Region {
    inputs: usize,
    nodes: Vec<(Operator, Vec<usize>)>,
    outputs: Vec<usize>,
}

impl Region {
    fn random(rng: &mut Rng) -> Self {
        let (inputs, count) = (rng.usize(1..5), rng.usize(1..10));
        let nodes = Vec::from_iter((inputs..inputs + count).map(|known| {
            let operator = rng.choice(OPERATORS).unwrap();
            (operator, (0..operator.1).map(|_| rng.usize(..known)).collect::<Vec<_>>())
        }));
        let is_read = |value: &usize| nodes.iter().any(|(_, operands)| operands.contains(value));
        let outputs = (inputs..inputs + count).filter(|value| !is_read(value) || rng.u8(..4) == 0).collect();
        Self { inputs, nodes, outputs }
    }

    fn text(&self, shape: impl Fn(usize) -> String) -> String {
        let names = |values: &[usize]| Vec::from_iter(values.iter().map(|it| format!("v{it}"))).join(", ");
        let inputs = Vec::from_iter((0..self.inputs).map(|input| format!("f32{} v{input}", shape(input))));
        let node = |(((name, ..), operands), value): (&(Operator, Vec<usize>), usize)| {
            format!("v{value} = {name}({})\n", names(operands))
        };
        let nodes: String = self.nodes.iter().zip(self.inputs..).map(node).collect();
        format!("g ({}) => ({}) {{\n{nodes}}}", inputs.join(", "), names(&self.outputs))
    }

    fn check(&self, text: &str, settings: &Settings, runs: &[Vec<Tensor>]) -> usize {
        let executable = load(text, settings);
        let reloaded = reload(text, settings);
        for inputs in runs {
            let mut values = inputs.clone();
            for ((.., function), operands) in &self.nodes {
                values.push(naive(*function, &Vec::from_iter(operands.iter().map(|&it| &values[it]))));
            }
            let arrays =
                Vec::from_iter(inputs.iter().map(|(dims, elements)| Array::new(dims, elements).unwrap()));
            let actual = run(&executable, &arrays);
            assert_eq!(bits(&run(&reloaded, &arrays)), bits(&actual), "once saved and loaded: {text}");
            assert_eq!(actual.len(), self.outputs.len());
            for ((dims, elements), &output) in actual.iter().zip(&self.outputs) {
                let same = |(x, y): (&f32, &f32)| x.to_bits() == y.to_bits() || x.is_nan() && y.is_nan();
                assert_eq!(*dims, values[output].0, "v{output} of {text}");
                assert!(elements.iter().zip(&values[output].1).all(same), "v{output} {dims:?} of {text}");
            }
        }
        let is_in_place = |instruction: &&Instruction| matches!(instruction, Instruction::Call { outputs, .. } if outputs.iter().any(|it| it.0 == Access::InOut));
        executable.program().instructions().iter().filter(is_in_place).count()
    }
}

fn naive(function: fn(&[f32]) -> f32, operands: &[&Tensor]) -> Tensor {
    let rank = operands.iter().map(|(dims, _)| dims.len()).max().unwrap();
    let len = |dims: &[i64], axis: usize| (axis + dims.len()).checked_sub(rank).map_or(1, |own| dims[own]);
    let longest = |axis| operands.iter().map(|(dims, _)| len(dims, axis)).find(|&len| len != 1).unwrap_or(1);
    let shape = Vec::from_iter((0..rank).map(longest));
    let element = |(dims, elements): &Tensor, mut position: i64| {
        let (mut offset, mut stride) = (0, 1);
        for axis in (0..rank).rev() {
            offset += position % shape[axis] % len(dims, axis) * stride;
            (position, stride) = (position / shape[axis], stride * len(dims, axis));
        }
        elements[offset as usize]
    };
    let result = |position| function(&Vec::from_iter(operands.iter().map(|it| element(it, position))));
    (shape.clone(), (0..shape.iter().product()).map(result).collect())
}

/// Tensors that broadcast to at most `whole`.
fn tensors(rng: &mut Rng, count: usize, whole: &[i64]) -> Vec<Tensor> {
    let tensor = |_| {
        let mut dims = whole.to_vec();
        if rng.bool() {
            dims = whole[rng.usize(..=whole.len())..]
                .iter()
                .map(|&len| if rng.bool() { 1 } else { len })
                .collect();
        }
        let elements = (0..dims.iter().product()).map(|_: i64| rng.f32() * 4.0 - 2.0).collect();
        (dims, elements)
    };
    (0..count).map(tensor).collect()
}

fn shape(rng: &mut Rng) -> Vec<i64> {
    let mut shape = Vec::from_iter((0..rng.usize(..4)).map(|_| rng.i64(1..5)));
    shape.insert(rng.usize(..=shape.len()), rng.choice([0, 1, 7, 16, 49, 64, 130, 600, 1100]).unwrap());
    shape
}

#[test]
fn static_shapes_with_operands_in_place() {
    let mut in_place = 0;
    for mut rng in (0..300).map(Rng::with_seed) {
        let (region, whole) = (Region::random(&mut rng), shape(&mut rng));
        let inputs = tensors(&mut rng, region.inputs, &whole);
        // Only a partition that follows another has operands that it may overwrite.
        let mut settings = with_threads("1");
        settings.max_nodes = Some(rng.usize(1..8));
        in_place +=
            region.check(&region.text(|input| format!("{:?}", inputs[input].0)), &settings, &[inputs]);
    }
    assert!(in_place > 50, "{in_place}");
}

#[test]
fn an_output_does_not_overwrite_what_is_still_to_be_moved_or_reduced() {
    let text = "g (f32[60, 60] x) => (y, z) {
        a = Neg(x)  b = Abs(a)  c = Neg(b)  d = Abs(c)  e = Neg(d)
        f = Add(e, e)  t = Transpose(f)  y = Sub(e, t)  m = ReduceMax(y)  z = Add(f, m)
    }";
    let inputs = [Array::new(&[60, 60], &Vec::from_iter((0..3600).map(|it| it as f32))).unwrap()];
    let whole = run(&load(text, &with_threads("1")), &inputs);
    for max_nodes in 1..10 {
        let mut settings = with_threads("1");
        settings.max_nodes = Some(max_nodes);
        assert_eq!(run(&load(text, &settings), &inputs), whole, "{max_nodes}");
    }
}

#[test]
fn shapes_that_change_between_runs() {
    for mut rng in (1000..1100).map(Rng::with_seed) {
        let region = Region::random(&mut rng);
        let runs = [(); 3].map(|()| shape(&mut rng)).map(|whole| tensors(&mut rng, region.inputs, &whole));
        region.check(&region.text(|_| "[*]".into()), &with_threads("1"), &runs);
    }
}

#[test]
fn large_tensors_on_a_pool_that_several_callers_share() {
    std::thread::scope(|scope| {
        for mut rng in (2000..2008).map(Rng::with_seed) {
            scope.spawn(move || {
                let (region, whole) = (Region::random(&mut rng), [3, 37, rng.choice([77, 701]).unwrap()]);
                let inputs = tensors(&mut rng, region.inputs, &whole);
                region.check(&region.text(|_| "[*]".into()), &with_threads("3"), &[inputs]);
            });
        }
    });
}

#[test]
fn many_values_live_at_once() {
    let multiples = (0..50).map(|previous| (OPERATORS[0], vec![0, previous]));
    let differences = (1..50).map(|multiple| (OPERATORS[1], vec![multiple, 49 + multiple]));
    let region = Region { inputs: 1, nodes: multiples.chain(differences).collect(), outputs: vec![99] };
    let input = (vec![1500], (0..1500).map(|it| it as f32).collect());
    region.check(&region.text(|_| "[*]".into()), &with_threads("1"), &[vec![input]]);
}

#[test]
fn rows_around_the_length_of_a_vector_are_moved_whole() {
    const ROWS: usize = 5;
    for width in 1..=17 {
        let text = format!(
            "g (f32[{ROWS},{width}] x, f32[{ROWS},1] column) => (y) <i64[2] shape = {{{ROWS}, {width}}}> {{
                spread = Expand(column, shape)  y = Concat(x, spread, x) <axis = 1>
            }}"
        );
        let x = Vec::from_iter((0..ROWS * width).map(|place| place as f32));
        let column = Vec::from_iter((1..=ROWS).map(|row| -(row as f32)));
        let rows = x.chunks(width).zip(&column);
        let expected: Vec<f32> =
            rows.flat_map(|(row, &one)| [row, &vec![one; width], row].concat()).collect();
        let x = Array::new(&[ROWS as i64, width as i64], &x).unwrap();
        let column = Array::new(&[ROWS as i64, 1], &column).unwrap();
        assert_eq!(run(&load(&text, &with_threads("1")), &[x, column])[0].1, expected, "width {width}");
    }
}
