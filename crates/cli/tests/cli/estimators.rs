//! The library under `train` and `predict`.

use tapegrad::Checkpoint;
use tapegrad::prelude::*;

use crate::support::{Folder, plants};

fn brief() -> MlpSettings {
    MlpSettings { epochs: 15, hidden: vec![8], ..MlpSettings::default() }
}

#[test]
fn arrays_keep_their_own_labels_and_their_width() {
    let inputs = Tensor::<f32>::randn([200, 2], &mut seeded(0));
    let labels: Vec<usize> =
        inputs.values().chunks(2).map(|x| [10, 2][usize::from(x[0] > 0.0)]).collect();
    let model = MlpClassifier::fit(&Dataset::new(inputs.clone(), labels.clone())).unwrap();
    assert_eq!(model.classes(), ["2", "10"]);
    assert!(accuracy(&labels, &model.predict(&inputs).unwrap()) > 0.95);
    assert!(model.predict(&Tensor::<f32>::zeros([0, 2])).unwrap().is_empty());
    for width in [1, 3, 4] {
        let error = model.predict(&Tensor::<f32>::zeros([5, width])).unwrap_err();
        assert!(error.to_string().contains("column"), "{error}");
    }
}

#[test]
fn large_offsets_cost_no_precision() {
    let inputs = Tensor::<f64>::from_fn([100, 1], |row| 1.7e9 + row as f64 / 10.0);
    let targets = inputs.map(|x| 5e12 + 2.0 * (x - 1.7e9));
    let data = Dataset::new(inputs.clone(), targets.clone());
    let model = MlpRegressor::fit(&data).unwrap();
    let r2 = tapegrad::data::metrics::r2(&targets.values(), &model.predict(&inputs).unwrap());
    assert!(r2 > 0.99 && (model.score(&data).unwrap() - r2).abs() < 1e-4, "{r2}");
}

#[test]
fn balancing_lifts_a_rare_class() {
    // The inputs say nothing, so the best answer is the classes' weighted shares.
    let inputs = Tensor::<f32>::randn([400, 1], &mut seeded(0));
    let data =
        Dataset::new(inputs, (0..400).map(|row| usize::from(row % 10 == 0)).collect::<Vec<_>>());
    for (balanced, share) in [(false, 0.1), (true, 0.5)] {
        let settings = MlpSettings { balanced, early_stopping: false, rate: 0.02, ..brief() };
        let odds = MlpClassifier::fit_with(&data, &settings).unwrap().predict_proba(&data).unwrap();
        let mean = odds.narrow(1, 1, 1).values().iter().sum::<f32>() / 400.0;
        assert!((mean - share).abs() < 0.05, "{mean}");
    }
}

#[test]
fn other_and_damaged_files_give_errors() {
    let (folder, table) = (Folder::new(), plants().parse::<Table>().unwrap());
    let (path, table) = (folder.path("model"), table.with_target("kind").unwrap());
    let model = MlpClassifier::fit_with(&table, &brief()).unwrap();
    model.network().save(&path).unwrap();
    assert!(MlpClassifier::load(&path).unwrap_err().to_string().contains("no table encoding"));

    model.save(&path).unwrap();
    assert!(MlpRegressor::load(&path).unwrap_err().to_string().contains("holds a classifier"));
    let (bytes, whole) = (std::fs::read(&path).unwrap(), Checkpoint::open(&path).unwrap());
    let narrow = table.clone().ignore(["soil"]).unwrap();
    let other = TableEncoding::fit(&narrow).unwrap().to_json();
    whole.with_note("tapegrad.encoding", other).save(&path).unwrap();
    assert!(MlpClassifier::load(&path).unwrap_err().to_string().contains("layer 0"));

    for place in (0..bytes.len()).step_by(3) {
        let mut damaged = bytes.clone();
        damaged[place] ^= 1 << (place % 7);
        std::fs::write(&path, &damaged).unwrap();
        // A changed digit or weight cannot be told from a true one, but must not panic.
        if let Ok(Ok(labels)) = MlpClassifier::load(&path).map(|it| it.predict(&table)) {
            assert_eq!(labels.len(), table.len());
        }
        std::fs::write(&path, &bytes[..place]).unwrap();
        assert!(MlpClassifier::load(&path).is_err());
    }
}
