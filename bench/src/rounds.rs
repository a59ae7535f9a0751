//! Taking turns, and reporting medians, spread and ratios.

use anyhow::Result;

pub struct Rounds {
    /// How often each contender has its turn.
    pub count: u32,
    /// Leaves out the contenders whose names lack this, but for the first.
    pub only: String,
}

/// What one turn measured.
#[derive(Clone, Copy)]
pub struct Sample {
    pub value: f64,
    /// How many rows the reader missed, and how many there were.
    pub missed: Option<(u64, u64)>,
}

/// The first contender is the one that ratios refer to.
pub struct Comparison {
    pub title: String,
    pub contenders: Vec<(String, Vec<Sample>)>,
}

impl Rounds {
    /// Every other round runs backwards, so that a machine which drifts favours nobody.
    pub async fn compare<C>(
        &self,
        title: &str,
        unit: &str,
        contenders: &[(&str, C)],
        mut turn: impl AsyncFnMut(&C) -> Result<Sample>,
    ) -> Result<Comparison> {
        let contenders: Vec<_> = contenders
            .iter()
            .take(1)
            .chain(contenders.iter().skip(1).filter(|(name, _)| name.contains(&self.only)))
            .collect();
        let mut samples: Vec<_> = contenders.iter().map(|(name, _)| (name.to_string(), Vec::new())).collect();
        for round in 0..self.count {
            for place in 0..contenders.len() {
                let place = if round % 2 == 0 { place } else { contenders.len() - 1 - place };
                samples[place].1.push(turn(&contenders[place].1).await?);
            }
        }
        let comparison = Comparison { title: title.to_owned(), contenders: samples };
        comparison.print(unit);
        Ok(comparison)
    }
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self { value, missed: None }
    }
}

impl Comparison {
    fn print(&self, unit: &str) {
        println!("\n### {}\n\n| | {unit} | Range | Ratio | Rows missed |\n|---|--:|--:|--:|--:|", self.title);
        let [_, reference, _] = spread(&self.contenders[0].1);
        for (name, samples) in &self.contenders {
            let [least, median, most] = spread(samples);
            let missed = samples
                .iter()
                .filter_map(|sample| sample.missed)
                .reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1));
            let missed =
                missed.map(|(missed, rows)| format!("{} of {}", figure(missed as f64), figure(rows as f64)));
            let (ratio, missed) = (median / reference, missed.unwrap_or_default());
            println!(
                "| {name} | {} | {} to {} | {ratio:.2} | {missed} |",
                figure(median),
                figure(least),
                figure(most)
            );
        }
    }
}

/// The least, the median and the most.
pub fn spread(samples: &[Sample]) -> [f64; 3] {
    let mut values: Vec<_> = samples.iter().map(|sample| sample.value).collect();
    [0.0, 0.5, 1.0].map(|share| quantile(&mut values, share))
}

pub fn quantile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// `1,234,567` or `2.5`.
pub fn figure(value: f64) -> String {
    match value.round() as u64 {
        _ if value < 100.0 && value.fract() != 0.0 => format!("{value:.1}"),
        whole @ 0..1000 => whole.to_string(),
        whole => format!("{},{:03}", figure((whole / 1000) as f64), whole % 1000),
    }
}

#[test]
fn a_spread_is_least_median_and_most_in_words() {
    let samples = [1_234_567.4, 2.54, 99_999.6, 7.0, 1e7].map(Sample::from);
    assert_eq!(spread(&samples).map(figure), ["2.5", "100,000", "10,000,000"]);
}
