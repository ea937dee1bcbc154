//! Precision, recall and F1 by class.

use std::fmt;

use super::{ConfusionMatrix, accuracy};

/// The scores of one class, or an average of them. A share of nothing counts as 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scores {
    /// The share of the predictions of the class that were right.
    pub precision: f64,
    /// The share of the rows of the class that were found.
    pub recall: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
    /// The number of rows of the class.
    pub support: usize,
}

/// Precision, recall and F1 by class. It prints as scikit-learn's `classification_report` does,
/// with two decimals unless the format asks for others (`{report:.4}`).
///
/// ```
/// use tapegrad_data::ClassificationReport;
///
/// let report = ClassificationReport::new(&[0, 0, 1, 1], &[0, 1, 1, 1], &["cat", "dog"]);
/// assert_eq!(report.accuracy, 0.75);
/// println!("{report:.3}");
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ClassificationReport {
    /// The name and scores of each class that occurs in the truth or in the predictions.
    pub classes: Vec<(String, Scores)>,
    /// The share of all predictions that were right.
    pub accuracy: f64,
    /// The plain mean over the classes.
    pub macro_average: Scores,
    /// The mean over the classes, weighted by their support.
    pub weighted_average: Scores,
}

impl ClassificationReport {
    /// Scores the predictions. Label `i` stands for the class `names[i]`.
    #[track_caller]
    pub fn new(truth: &[usize], predicted: &[usize], names: &[impl AsRef<str>]) -> Self {
        let matrix = ConfusionMatrix::new(truth, predicted, names);
        let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
        let mut classes = Vec::new();
        for (class, row) in matrix.counts().iter().enumerate() {
            let (right, support) = (row[class], row.iter().sum::<usize>());
            let guessed: usize = matrix.counts().iter().map(|row| row[class]).sum();
            if support + guessed > 0 {
                let (precision, recall) = (share(right, guessed), share(right, support));
                let f1 = share(2 * right, support + guessed);
                let name = matrix.names()[class].clone();
                classes.push((name, Scores { precision, recall, f1, support }));
            }
        }
        Self {
            accuracy: accuracy(truth, predicted),
            macro_average: average(&classes, |_| 1.0),
            weighted_average: average(&classes, |scores| scores.support as f64),
            classes,
        }
    }
}

fn average(classes: &[(String, Scores)], weight: fn(&Scores) -> f64) -> Scores {
    let all = || classes.iter().map(|(_, scores)| scores);
    let total: f64 = all().map(weight).sum();
    let mean = |of: fn(&Scores) -> f64| all().map(|s| of(s) * weight(s)).sum::<f64>() / total;
    Scores {
        precision: mean(|s| s.precision),
        recall: mean(|s| s.recall),
        f1: mean(|s| s.f1),
        support: all().map(|s| s.support).sum(),
    }
}

impl fmt::Display for ClassificationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const WEIGHTED: &str = "weighted avg";
        let digits = f.precision().unwrap_or(2);
        let names = self.classes.iter().map(|(name, _)| name.chars().count());
        let margin = names.fold(WEIGHTED.len(), usize::max);
        let row = |f: &mut fmt::Formatter<'_>, name: &str, scores: &Scores| {
            write!(f, "{name:>margin$} ")?;
            for score in [scores.precision, scores.recall, scores.f1] {
                write!(f, " {score:>9.digits$}")?;
            }
            writeln!(f, " {:>9}", scores.support)
        };
        writeln!(f, "{:margin$}  precision    recall  f1-score   support\n", "")?;
        self.classes.iter().try_for_each(|(name, scores)| row(f, name, scores))?;
        let (accuracy, rows) = (self.accuracy, self.macro_average.support);
        writeln!(f, "\n{:>margin$} {accuracy:>30.digits$} {rows:>9}", "accuracy")?;
        row(f, "macro avg", &self.macro_average)?;
        row(f, WEIGHTED, &self.weighted_average)
    }
}
