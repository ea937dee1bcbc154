use std::assert_matches;

use rand::RngExt;
use tapegrad_autodiff::seeded;
use tapegrad_data::{ColumnKind, Table, TableEncoding, Task};

use crate::assert_refused;
use crate::tables::{CLEAN, read};

const PETS: &str = "\
id,born,mass,coat,legs,note,kind
1,2020-01-05,2,short,4,a,cat
2,2021-03-09,6,long,4,a,Dog
3,2019-11-30,,Short,4,b,Dog
4,2019-11-30,50,curly,4,b,
5,2022-07-01,4,short,4,b,dog
6,2022-07-02,1000,bald,3,b,cat
";

fn pets() -> (Table<f64>, Table<f64>) {
    let table = read(PETS).unwrap().ignore(["note"]).unwrap().with_target("Kind").unwrap();
    table.split_in_order(1).unwrap()
}

#[test]
fn only_the_training_rows_are_fitted() {
    let (train, test) = pets();
    let encoding = TableEncoding::fit(&train).unwrap();
    let data = encoding.classification(&train).unwrap();
    let z = 2.0 / (8.0_f64 / 3.0).sqrt();
    // mass, mass is missing, coat is long, coat is short
    let expected = [[-z, 0., 0., 1.], [z, 0., 1., 0.], [0., 1., 0., 1.], [0., 0., 0., 1.]];
    assert_eq!(data.inputs().to_vec(), expected.concat());
    assert_eq!(data.labels(), [0, 1, 1, 1]);

    assert_eq!(encoding.inputs(&test).unwrap().to_vec()[1..], [0.0; 3]);
    let warnings = encoding.warnings(&test).unwrap();
    assert_matches!(&warnings[..], [only] if only.contains("line 7") && only.contains("bald"));
}

#[test]
fn the_reading_is_put_in_words() {
    let (train, _) = pets();
    let expected = r#"Read 4 rows of 7 columns, separated by commas, with a decimal point.
Dropped 1 row without a value for "kind", the first on line 5.
Target "kind": classification into "cat", "Dog".
Numbers, scaled to mean 0 and variance 1: "mass".
Missing in 1 training row: "mass". An extra input marks such rows.
Categories of "coat": "long", "short".
Left out "id": it is an identifier or free text.
Left out "born": it is a date or time.
Left out "legs": it is the same in every training row.
Left out "note": it is ignored on request.
In "kind", read as another spelling of the same label: "dog".
In "coat", read as another spelling of the same label: "Short"."#;
    assert_eq!(format!("{train}\n{}", TableEncoding::fit(&train).unwrap()), expected);
}

#[test]
fn a_new_table_is_matched_by_name() {
    let encoding = TableEncoding::fit(&pets().0).unwrap();
    let new = read("COAT;owner;Mass\nLONG;Ann;4,0").unwrap();
    assert_eq!(encoding.inputs(&new).unwrap().to_vec(), [0.0, 0.0, 1.0, 0.0]);
    assert_refused(encoding.inputs(&read("mass\n3").unwrap()), &["no column \"coat\""]);
    let fox = read("mass,coat,kind\n3,long,fox").unwrap();
    assert_refused(encoding.classification(&fox), &["line 2", "\"fox\" is none of"]);
}

#[test]
fn json_restores_every_bit() {
    let mut rng = seeded(4);
    let mut row = || -> String {
        let mut cell = |power| format!("{:e}", rng.random::<f64>() * 10_f64.powi(power));
        (-100..100).map(&mut cell).collect::<Vec<_>>().join(",") + "\n"
    };
    let table = read([row(), row(), row()].concat()).unwrap().with_target("column 1").unwrap();
    let encoding = TableEncoding::fit(&table).unwrap();
    assert_eq!(encoding.width(), 199);
    assert_eq!(TableEncoding::from_json(&encoding.to_json()).unwrap(), encoding);
}

#[test]
fn the_task_follows_the_target() {
    let task = |cells: &[&str]| {
        let rows: String = cells.iter().map(|cell| format!("7,{cell}\n")).collect();
        read(format!("x,y\n{rows}")).unwrap().with_target("y").map(|t| t.target().unwrap().1)
    };
    assert_eq!(task(&["+", "-"]).unwrap(), Task::Classification);
    assert_eq!(task(&["3", "4", "5"].repeat(2)).unwrap(), Task::Classification);
    assert_eq!(task(&["3", "4", "5"]).unwrap(), Task::Regression);
    assert_eq!(task(&["3.5", "4", "5"].repeat(9)).unwrap(), Task::Regression);
    assert_refused(task(&["a", "A"]), &["column \"y\"", "every row has the class \"a\""]);
    assert_refused(task(&["", "NA"]), &["no values"]);
    assert_refused(read(CLEAN).unwrap().with_target("sells"), &["\"sells\"", "\"buys\""]);
}

#[test]
fn numeric_labels_keep_their_spelling_and_order() {
    let table = read("x,y\n1,10\n2,02\n3,10.0\n4,-\n5,10\n").unwrap().with_target("y").unwrap();
    let encoding = TableEncoding::fit(&table).unwrap();
    assert_eq!(encoding.classes(), ["02", "10"]);
    assert_eq!(encoding.classification(&table).unwrap().labels(), [1, 0, 1, 1]);
}

#[test]
fn a_regression_target_is_scaled_and_unscaled() {
    let table = read("x,y\n1,10\n2,30").unwrap().with_target_for(Task::Regression, "y").unwrap();
    let encoding = TableEncoding::fit(&table).unwrap();
    let data = encoding.regression(&table).unwrap();
    assert_eq!(data.targets().to_vec(), [-1.0, 1.0]);
    assert_eq!(encoding.unscale(data.targets()), [10.0, 30.0]);
}

#[test]
fn many_codes_can_be_categories_unless_f32_would_merge_them() {
    let fit = |first: usize| {
        let rows: String = (0..900).map(|i| format!("{},{}\n", first + i % 300, i % 2)).collect();
        let table = format!("zip,y\n{rows}").parse::<Table<f32>>()?;
        TableEncoding::fit(&table.with_kind(ColumnKind::Category, ["zip"])?.with_target("y")?)
    };
    assert_eq!(fit(10_000).unwrap().width(), 256);
    assert_refused(fit(100_000_000), &["too many digits"]);
}

#[test]
fn splits_and_folds_are_stratified() {
    let rows: String = (0..50).map(|i| format!("{i},{}\n", i < 10)).collect();
    let table = read(format!("x,rare\n{rows}")).unwrap().with_target("rare").unwrap();
    let mut parts = table.folds(5, 1).unwrap();
    parts.push(table.split(0.2, 1).unwrap());
    for (train, test) in parts {
        let rare = test.numbers("x").unwrap().iter().filter(|&&x| x < 10.0).count();
        assert_eq!((train.len(), test.len(), rare), (40, 10, 2));
    }
    assert_refused(read("x,y\n1,a").unwrap().split(0.2, 1), &["too few rows"]);
}
