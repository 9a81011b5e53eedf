//! Functions of an int16 tensor, on every code.

use passes::Pipeline;

use super::*;

/// The arguments of a [`Sweep`], and its exact function.
type Row = (&'static str, f64, f64, fn(f64) -> f64);

/// A function of `x` on all codes from `-reach` to `reach`, with results up to `top`.
struct Sweep {
    case: Case,
    plan: Plan,
    input: Quantization,
    result: Quantization,
}

impl Sweep {
    /// In `body`, a name such as `c3` is that number.
    fn new(body: &str, reach: f64, top: f64) -> Self {
        let numbers = body.split(' ').filter_map(|word| word.strip_prefix('c')?.parse::<f64>().ok());
        let constants = numbers.map(|number| format!("c{number} = constant f32[1,1] {number} / ")).join("");
        let [input, result] = [reach, top].map(|end| Quantization::covering(Width::Int16, 0.0, end));
        let reals = (input.min..=input.max).map(|code| input.real(code) as f32).collect_vec();
        let mut case =
            Case::new(&format!("x = input f32[256,256] / {constants}{body} / output y")).with(0, &reals);
        case.graph = Pipeline::default().run(case.graph, |_| true).unwrap().graph;
        let mut plan = Plan::float(&case.graph);
        plan.values[case.graph.inputs[0].value] = Repr::Quantized(input);
        plan.values[case.graph.outputs[0].value] = Repr::Quantized(result);
        Self { case, plan, input, result }
    }

    /// For each code, its real, and how many steps the result is from `exact`.
    fn errors(&self, exact: fn(f64) -> f64) -> impl Iterator<Item = (f64, f64)> {
        let lowered = self.case.lower(&self.plan, INT16);
        assert_eq!(lowered.warnings, []);
        let Self { input, result, .. } = *self;
        let error = move |(code, got): (i32, i64)| {
            let wanted = (exact(input.real(code)) / result.scale).clamp(result.min.into(), result.max.into());
            (input.real(code), (got as f64 - wanted).abs())
        };
        (input.min..).zip(self.case.run(&lowered)[0].to_ints()).map(error)
    }

    /// Where `exact` is NaN, any result will do.
    #[track_caller]
    fn assert_within(&self, steps: f64, exact: fn(f64) -> f64) {
        let wrong = self.errors(exact).find(|&(_, error)| error > steps);
        assert_eq!(wrong, None, "{}", self.case.graph);
    }

    fn tables(&self) -> usize {
        self.case.operators(&self.plan, INT16).matches("TABLE").count()
    }
}

/// What a table of the function sees.
fn single(x: f64) -> f32 {
    x as f32
}

#[test]
fn a_smooth_function_is_one_table() {
    let cases: [Row; 4] = [
        ("y = tanh x", 4.0, 1.0, f64::tanh),
        ("y = sigmoid x", 12.0, 1.0, |x| 1.0 / (1.0 + (-x).exp())),
        ("y = exp x", 10.0, 22100.0, f64::exp),
        ("y = exp x", 10.0, 150.0, f64::exp),
    ];
    for (body, reach, top, exact) in cases {
        let sweep = Sweep::new(body, reach, top);
        sweep.assert_within(8.0, exact);
        assert_eq!(sweep.tables(), 1, "{body}");
    }
}

#[test]
fn poles_steep_ends_and_kinks_are_followed() {
    let cases: [Row; 8] = [
        ("y = log1p x", 1000.0, 7.0, f64::ln_1p),
        ("a = add x c0.001 / y = log a", 1000.0, 8.0, |x| (x + f64::from(0.001f32)).ln()),
        ("y = sqrt x", 1000.0, 32.0, f64::sqrt),
        ("y = rsqrt x", 100.0, 20.0, |x| x.sqrt().recip()),
        ("y = reciprocal x", 10.0, 100.0, f64::recip),
        ("y = atanh x", 1.0, 6.0, f64::atanh),
        ("a = add x c0.3 / y = abs a", 4.0, 4.4, |x| (x + 0.3).abs()),
        ("y = sin x", 500.0, 1.0, f64::sin),
    ];
    for (body, reach, top, exact) in cases {
        Sweep::new(body, reach, top).assert_within(8.01, exact);
    }
}

#[test]
fn a_staircase_is_exact() {
    let cases: [Row; 9] = [
        ("y = floor x", 80.0, 32767.0, |x| single(x).floor().into()),
        ("y = ceil x", 3000.0, 32767.0, |x| single(x).ceil().into()),
        ("y = trunc x", 1000.0, 1000.0, |x| single(x).trunc().into()),
        ("y = round x", 32767.0 / 256.0, 32767.0, f64::round_ties_even),
        ("a = add x c0.3 / y = sign a", 4.0, 1.0, |x| (x + 0.3).signum()),
        ("a = mul x c3 / b = floor a / y = div b c3", 70.0, 71.0, |x| {
            f64::from((single(x) * 3.0).floor()) / 3.0
        }),
        ("a = sqrt x / y = floor a", 1000.0, 32767.0, |x| single(x).sqrt().floor().into()),
        ("a = eq x c-1 / y = cast a f32", 32767.0 / 4096.0, 32767.0, |x| f64::from(x == -1.0)),
        ("a = clamp x min=0 max=1 / b = mul a c255 / y = floor b", 1.2, 255.0, |x| {
            (single(x).clamp(0.0, 1.0) * 255.0).floor().into()
        }),
    ];
    for (body, reach, top, exact) in cases {
        Sweep::new(body, reach, top).assert_within(0.75, exact);
    }
}

#[test]
fn no_result_lies_within_a_jump() {
    let shrunk = |x: f64| if x.abs() > 0.5 { x } else { 0.0 };
    let sweep = Sweep::new("y = hardshrink x lambda=0.5", 4.0, 4.1);
    sweep.assert_within(8.0, shrunk);
    assert!(sweep.errors(shrunk).all(|(x, error)| x.abs() > 0.5 || error == 0.0));

    let fraction = |x: f64| f64::from(single(x) - single(x).floor());
    Sweep::new("a = floor x / y = sub x a", 300.0, 1.0).assert_within(8.0, fraction);
    Sweep::new("y = fmod x c1.3", 200.0, 1.3).assert_within(8.0, |x| (single(x) % 1.3).into());
    let product = |x: f64| x * f64::from(single(x).floor());
    Sweep::new("a = floor x / y = mul x a", 20.0, 450.0).assert_within(8.0, product);
}

#[test]
fn a_function_that_no_pieces_follow_gets_a_warning_whose_advice_works() {
    let mut sweep = Sweep::new("a = mul x x / y = sin a", 100.0, 1.0);
    let warnings = |sweep: &Sweep| sweep.case.lower(&sweep.plan, INT16).warnings;
    assert!(warnings(&sweep)[0].problem.starts_with("is off by up to "));
    for better in
        [Quantization::covering(Width::Int16, 0.0, 2.0), Quantization::covering(Width::Int8, 0.0, 100.0)]
    {
        sweep.plan.values[sweep.case.graph.inputs[0].value] = Repr::Quantized(better);
        assert_eq!(warnings(&sweep), []);
    }
}

#[test]
fn each_kind_of_piece_gives_the_same_bytes_on_an_npu() {
    let cases = [
        ("y = reciprocal x", 10.0, 100.0),
        ("y = exp x", 10.0, 150.0),
        ("a = sqrt x / y = floor a", 1000.0, 32767.0),
        ("a = floor x / y = mul x a", 20.0, 450.0),
        ("y = floor x", 80.0, 32767.0),
        ("y = trunc x", 1000.0, 1000.0),
        ("a = clamp x min=0 max=1 / b = mul a c255 / y = floor b", 1.2, 255.0),
        ("a = add x c0.3 / y = sin a", 500.0, 1.0),
        ("a = sin x / y = add x a", 500.0, 510.0),
    ];
    for (body, reach, top) in cases {
        let Sweep { case, plan, .. } = Sweep::new(body, reach, top);
        case.assert_ships(&plan);
    }
    let Sweep { case, mut plan, .. } = Sweep::new("y = log1p x", 1000.0, 7.0);
    plan.values[case.graph.outputs[0].value] = Repr::Quantized(Quantization::covering(Width::Int8, 0.0, 7.0));
    case.assert_ships(&plan);
}
