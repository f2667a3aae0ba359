//! Trains a small network on data that is split over the ranks: `allhands run -n 4 training`.
//!
//! Each layer's gradient is a bucket. It is handed to `iallreduce` as soon as the backward pass has
//! made it, and is averaged while the pass goes on to the layers below.

use allhands::op::Avg;
use allhands::{Communicator, Result};

/// The width of the input and of each layer.
const WIDTHS: [usize; 4] = [2, 8, 8, 1];
const SAMPLES_PER_RANK: usize = 16;
const STEPS: usize = 300;
const LEARNING_RATE: f64 = 0.3;

/// One vector for each sample.
type Batch = Vec<Vec<f64>>;

/// For each layer, a row for each unit: its weights, then its bias. All units use `tanh`.
#[derive(Clone)]
struct Network(Vec<Vec<f64>>);

impl Network {
    fn new(seed: usize) -> Self {
        let layer = |(layer, widths): (usize, &[usize])| {
            (0..(widths[0] + 1) * widths[1])
                .map(|at| 0.7 * noise(seed + 1000 * layer + at))
                .collect()
        };
        Self(WIDTHS.windows(2).enumerate().map(layer).collect())
    }

    /// The inputs, and then each layer's outputs.
    fn forward(&self, inputs: &Batch) -> Vec<Batch> {
        let mut activations = vec![inputs.clone()];
        for (layer, weights) in self.0.iter().enumerate() {
            let outputs = |input: &Vec<f64>| {
                let sum = |row: &[f64]| -> f64 {
                    row.iter().zip(biased(input)).map(|(w, x)| w * x).sum()
                };
                weights.chunks(input.len() + 1).map(|row| sum(row).tanh()).collect()
            };
            activations.push(activations[layer].iter().map(outputs).collect());
        }
        activations
    }

    /// Gives `ready` each layer's gradient, from the last layer down, and returns the mean loss.
    fn backward(&self, inputs: &Batch, mut ready: impl FnMut(Vec<f64>)) -> f64 {
        let (activations, samples) = (self.forward(inputs), inputs.len() as f64);
        let outputs = inputs.iter().zip(&activations[self.0.len()]);
        let mut errors: Batch =
            outputs.map(|(input, output)| vec![output[0] - target(input)]).collect();
        let loss = errors.iter().map(|error| error[0] * error[0]).sum::<f64>() / samples;
        for (layer, weights) in self.0.iter().enumerate().rev() {
            let (mut gradient, row) = (vec![0.0; weights.len()], WIDTHS[layer] + 1);
            for (sample, error) in errors.iter_mut().enumerate() {
                let mut below = vec![0.0; row];
                for (unit, output) in activations[layer + 1][sample].iter().enumerate() {
                    let slope = error[unit] * (1.0 - output * output);
                    for (at, input) in biased(&activations[layer][sample]).enumerate() {
                        gradient[unit * row + at] += slope * input / samples;
                        below[at] += slope * weights[unit * row + at];
                    }
                }
                *error = below;
            }
            ready(gradient);
        }
        loss
    }

    fn descend(&mut self, layer: usize, gradient: &[f64]) {
        for (weight, slope) in self.0[layer].iter_mut().zip(gradient) {
            *weight -= LEARNING_RATE * slope;
        }
    }
}

/// Takes one step on all ranks' samples, and returns their mean loss.
async fn step(world: &Communicator, network: &mut Network, samples: &Batch) -> Result<f64> {
    let mut buckets = Vec::new();
    let loss = network.backward(samples, |gradient| buckets.push(world.iallreduce(gradient, Avg)));
    for (layer, bucket) in (0..buckets.len()).rev().zip(buckets) {
        network.descend(layer, &bucket.await?);
    }
    world.allreduce_one(loss, Avg).await
}

fn biased(input: &[f64]) -> impl Iterator<Item = f64> {
    input.iter().copied().chain([1.0])
}

/// The function to be learnt.
fn target(input: &[f64]) -> f64 {
    input[0] * input[1]
}

/// A repeatable number between -1 and 1.
fn noise(seed: usize) -> f64 {
    (((seed + 1) as f64).sin() * 10_000.0).fract()
}

fn samples(ranks: std::ops::Range<usize>) -> Batch {
    let numbers = ranks.start * SAMPLES_PER_RANK..ranks.end * SAMPLES_PER_RANK;
    numbers.map(|number| vec![noise(2 * number), noise(2 * number + 1)]).collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let world = allhands::init().await?;
    let (rank, mut network) = (world.rank(), Network::new(5000 + world.rank()));
    world.bcast_value(&mut network.0, 0).await?;
    let mine = samples(rank..rank + 1);

    // A step must be the one that a single process would take on all of the samples.
    let (mut alone, mut gradients) = (network.clone(), Vec::new());
    alone.backward(&samples(0..world.size()), |gradient| gradients.insert(0, gradient));
    gradients.iter().enumerate().for_each(|(layer, gradient)| alone.descend(layer, gradient));
    let first_loss = step(&world, &mut network, &mine).await?;
    assert!(network.0.concat().iter().zip(alone.0.concat()).all(|(a, b)| (a - b).abs() < 1e-12));

    let mut loss = first_loss;
    for _ in 1..STEPS {
        loss = step(&world, &mut network, &mine).await?;
    }

    let weights = network.0.concat();
    assert!(world.allgatherv(&weights).await?.iter().all(|replica| replica == weights));
    assert!(loss < first_loss / 10.0, "the loss went from {first_loss} to {loss}");
    println!("rank {rank}: the loss fell from {first_loss:.4} to {loss:.4} in {STEPS} steps");
    world.close().await
}
