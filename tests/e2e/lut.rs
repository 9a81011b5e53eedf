//! `tosaic lut`

use serde_json::Value;

use crate::support::Project;

#[test]
fn a_table_holds_its_functions_in_order() {
    let line = "lut exp log1p --input-scale 0.05 --input-zero-point -20 --output-scale 0.04 --json";
    let table: Value = serde_json::from_str(&Project::empty().run(line)).unwrap();
    let softplus = |code: i32| ((f64::from(code + 20) * 0.05).exp().ln_1p() / 0.04).round().min(127.0) as i64;
    assert_eq!(table["entries"], Value::from_iter((-128..128).map(softplus)));
    assert!(table["worst_error"].as_f64().unwrap() <= 0.5);
}

#[test]
fn an_int16_table_has_513_knots_and_states_its_error() {
    let text = Project::empty().run("lut tanh --dtype int16 --input-range -2,2");
    let error =
        text.lines().find_map(|line| line.strip_prefix("worst error: ")?.strip_suffix(" steps")).unwrap();
    assert!((0.5..1.1).contains(&error.parse::<f64>().unwrap()), "{error}");
    assert_eq!(text.lines().skip(3).flat_map(str::split_whitespace).count(), 513);
}

#[test]
fn a_steep_function_shows_its_pieces_and_their_error() {
    let (project, line) = (Project::empty(), "lut log1p --dtype int16 --input-range 0,1000");
    let table: Value = serde_json::from_str(&project.run(&format!("{line} --json"))).unwrap();
    assert!(
        table["worst_error"].as_f64().unwrap() > 1000.0 && table["entries"].as_array().unwrap().len() == 513
    );
    assert!(table["worst_error_in_pieces"].as_f64().unwrap() <= 8.0);
    assert_eq!([&table["pieces"][0]["kind"], &table["pieces"][1]["kind"]], ["table", "patch"]);
    assert!(project.run(line).contains("piece 2: plus a table from "));
}

#[test]
fn mistakes_are_explained() {
    let project = Project::empty();
    for (status, line, words) in [
        (2, "lut swish", "silu"),
        (2, "lut leaky_relu", "slope"),
        (2, "lut exp --input-range 4,-4", "rising"),
        (2, "lut exp --input-scale 0", "positive"),
        (1, "lut acosh --input-range -1,0.5", "no finite value"),
        (1, "lut exp --input-range 0,200", "beyond float32"),
        (1, "lut exp --dtype int16 --input-scale 0.001 --input-zero-point 3", "zero point"),
    ] {
        assert!(project.fail(status, line).contains(words), "{line}");
    }
}
