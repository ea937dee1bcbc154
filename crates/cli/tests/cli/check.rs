use crate::support::Folder;

#[test]
fn every_activation_and_loss_passes_three_ways() {
    let folder = Folder::new();
    for activation in ["sigmoid", "tanh", "relu", "identity"] {
        for loss in ["squared", "logistic", "cross-entropy"] {
            let report =
                folder.json(&format!("check 4-5-3 --activation {activation} --loss {loss}"));
            assert_eq!(report["verdict"], "agrees", "{report}");
            assert_eq!(report["inputs"][0]["entries"]["agrees"], 20, "{report}");
            assert!(report["relative_gap_from_hand"].as_f64().unwrap() < 1e-12, "{report}");
        }
    }
}

#[test]
fn the_explanation_shows_each_gradient_twice() {
    let (text, _) = Folder::new().run("check 2-3-2 --explain");
    let gradients: Vec<&str> = text.lines().filter(|line| line.contains("∂E/∂")).collect();
    assert_eq!(gradients.len(), 12 + 5, "one for each weight and unit\n{text}");
    for line in gradients {
        let mut numbers = line.split_whitespace().rev().map(|word| word.parse::<f64>().unwrap());
        assert_eq!(numbers.next(), numbers.next(), "{line}");
    }
    assert!(text.contains("All 17 entries agree"), "{text}");
}

#[test]
fn bad_options_are_refused() {
    let folder = Folder::new();
    for widths in ["4", "4-0-2", "4--2", "4x2"] {
        folder.refuses(&format!("check {widths}"), &["two or more widths"]);
    }
    folder.refuses("check 99999999999-99999999999", &["at most", "weights"]);
    folder.refuses("check 4-1 --loss cross-entropy", &["one output"]);
    folder.refuses("check 4-2 --batch 4000000000", &["--batch"]);
    folder.refuses("check 400-25-10 --explain", &["--explain", "200 weights"]);
}
