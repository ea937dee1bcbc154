use tapegrad::prelude::*;

use crate::support::{Folder, columns, plants};

#[test]
fn a_classifier_beats_the_baseline_and_predicts_labels_by_column_name() {
    let folder = Folder::new();
    let result = folder.json("train plants.csv --target Kind --hidden 20,10 --out model");
    assert!(result["accuracy"].as_f64().unwrap() > 0.85, "{result}");
    assert!(result["baseline"]["accuracy"].as_f64().unwrap() < 0.6, "{result}");
    assert_eq!(result["widths"], serde_json::json!([6, 20, 10, 2]), "the id gives no input");

    let (predicted, truth) = (folder.run("predict model plants.csv").0, columns(&plants(), &[5]));
    assert!(predicted.lines().zip(truth.lines()).filter(|(a, b)| a == b).count() > 110);
    folder.write("turned.csv", &columns(&plants(), &[4, 3, 2, 1]));
    assert_eq!(folder.run("predict model turned.csv").0, predicted);
    folder.write("renamed.csv", &plants().replacen("water,light", "WATER,Light_", 1));
    assert_eq!(folder.run("predict model renamed.csv").0, predicted);
    let with_odds = folder.run("predict model turned.csv --proba").0;
    assert!(with_odds.starts_with("kind,P(cactus),P(fern)\n"));
    assert_eq!(columns(&with_odds, &[0]), predicted);
}

#[test]
fn a_regressor_reports_r2_and_plots() {
    let folder = Folder::new();
    let result = folder.json("train plants.csv --target height --ignore kind,id --plot plot.svg");
    assert!(result["r2"].as_f64().unwrap() > 0.95, "{result}");
    assert!(result["baseline"]["r2"].as_f64().unwrap() <= 0.0, "{result}");
    let plot = folder.read("plot.svg");
    assert!(plot.contains("predicted height") && plot.contains("validation"));
    assert!(plot.matches("<circle").count() >= 24, "a dot for each held-out row");
}

#[test]
fn saved_models_predict_the_same_bits_in_a_new_process() {
    let (folder, table) = (Folder::new(), plants().parse::<Table<f64>>().unwrap());
    let settings = MlpSettings { epochs: 6, ..MlpSettings::default() };
    let printed = |arguments: &str, column: usize| -> Vec<String> {
        columns(&folder.run(arguments).0, &[column]).lines().skip(1).map(str::to_owned).collect()
    };

    let heights = table.clone().with_target("height").unwrap();
    let model = MlpRegressor::fit_with(&heights, &settings).unwrap();
    model.save(folder.path("model")).unwrap();
    let theirs = printed("predict model plants.csv", 0).into_iter().map(|it| it.parse().unwrap());
    assert_eq!(model.predict(&table).unwrap(), theirs.collect::<Vec<f64>>());

    let model = MlpClassifier::fit_with(&table.clone().with_target("kind").unwrap(), &settings);
    let model = model.unwrap();
    model.save(folder.path("model")).unwrap();
    let theirs = printed("predict model plants.csv --proba", 2);
    let theirs: Vec<f32> = theirs.iter().map(|it| it.parse().unwrap()).collect();
    assert_eq!(model.predict_proba(&table).unwrap().narrow(1, 1, 1).to_vec(), theirs);
}

#[test]
fn a_spreadsheet_export_gives_the_same_model() {
    let folder = Folder::new();
    let cells = plants().replace(',', " ; ").replace('.', ",").replace('\n', "\r\n\r\n");
    folder.write("export.csv", &format!("\u{feff}Plants of 2026;;;;;\r\n{cells}"));
    let [clean, export] = ["plants", "export"].map(|name| {
        let result =
            folder.json(&format!("train {name}.csv --target height --epochs 6 --out {name}"));
        (result, folder.run(&format!("predict {name} {name}.csv")).0)
    });
    assert_eq!(clean, export);
}

#[test]
fn labels_stay_text_in_the_plot_and_the_csv() {
    let folder = Folder::new();
    let labels = plants().replace("fern", "<b>&\u{1}").replace("cactus", "\"=SUM(1,2)\"");
    folder.write("plants.csv", &labels);
    folder.run("train plants.csv --target kind --epochs 9 --out model --plot plot.svg");
    let plot = folder.read("plot.svg");
    assert!(plot.contains("&lt;b&gt;&amp;") && !plot.contains("<b>") && !plot.contains('\u{1}'));
    assert!(folder.run("predict model plants.csv").0.contains("\n\"'=SUM(1,2)\"\n"));
}

#[test]
fn the_demo_checks_gradients_and_trains() {
    let (text, _) = Folder::new().run("demo");
    assert!(text.contains("finite differences") && text.contains("accuracy"), "{text}");
}
