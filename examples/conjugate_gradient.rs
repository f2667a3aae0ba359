//! Solves Poisson's equation on a square with no runtime: `allhands run -n 4 conjugate_gradient`.
//!
//! Each rank has a band of the grid's rows. Applying the five-point stencil needs one row from each
//! neighbour, and each dot product is an allreduce.

use allhands::Result;
use allhands::blocking::Communicator;
use allhands::op::{Max, Sum};

const WIDTH: usize = 48;
const ROWS_PER_RANK: usize = 12;
const TOLERANCE: f64 = 1e-10;
const HALO: u64 = 0;

/// The negative Laplacian of this rank's `band`, with zeros beyond the edges of the grid.
fn apply_stencil(world: &Communicator, band: &[f64]) -> Result<Vec<f64>> {
    let above = world.rank().checked_sub(1);
    let below = Some(world.rank() + 1).filter(|&rank| rank < world.size());
    let (mut top, mut bottom) = ([0.0; WIDTH], [0.0; WIDTH]);
    world.sendrecv(&band[..WIDTH], above, &mut bottom, below, HALO)?;
    world.sendrecv(&band[band.len() - WIDTH..], below, &mut top, above, HALO)?;

    let grid = [&top, band, &bottom].concat();
    let stencil = |at: usize| {
        let left = if at.is_multiple_of(WIDTH) { 0.0 } else { grid[at - 1] };
        let right = if (at + 1).is_multiple_of(WIDTH) { 0.0 } else { grid[at + 1] };
        4.0 * grid[at] - left - right - grid[at - WIDTH] - grid[at + WIDTH]
    };
    Ok((WIDTH..WIDTH + band.len()).map(stencil).collect())
}

fn dot(world: &Communicator, a: &[f64], b: &[f64]) -> Result<f64> {
    world.allreduce_one(a.iter().zip(b).map(|(a, b)| a * b).sum(), Sum)
}

/// This rank's band of the solution, and the number of iterations that it took.
fn solve(world: &Communicator, source: &[f64]) -> Result<(Vec<f64>, usize)> {
    let mut solution = vec![0.0; source.len()];
    let (mut residual, mut direction) = (source.to_vec(), source.to_vec());
    let (mut norm, mut iterations) = (dot(world, source, source)?, 0);
    // Every rank has the same bits of `norm`, so all leave the loop together.
    while norm.sqrt() > TOLERANCE {
        let image = apply_stencil(world, &direction)?;
        let step = norm / dot(world, &direction, &image)?;
        for at in 0..source.len() {
            solution[at] += step * direction[at];
            residual[at] -= step * image[at];
        }
        let previous = std::mem::replace(&mut norm, dot(world, &residual, &residual)?);
        for (direction, residual) in direction.iter_mut().zip(&residual) {
            *direction = residual + norm / previous * *direction;
        }
        iterations += 1;
    }
    Ok((solution, iterations))
}

fn main() -> Result<()> {
    let world = allhands::blocking::init()?;
    // A product of parabolas that vanish at the edges, whose second differences are known exactly.
    let parabola = |at: usize, length: usize| ((at + 1) * (length - at)) as f64;
    let (height, cells) = (ROWS_PER_RANK * world.size(), ROWS_PER_RANK * WIDTH);
    let scale = (WIDTH * height).pow(2) as f64;
    let (expected, source): (Vec<_>, Vec<_>) = (world.rank() * cells..(world.rank() + 1) * cells)
        .map(|cell| (parabola(cell % WIDTH, WIDTH), parabola(cell / WIDTH, height)))
        .map(|(across, down)| (across * down / scale, 2.0 * (across + down) / scale))
        .unzip();

    let (solution, iterations) = solve(&world, &source)?;

    let errors: Vec<_> = solution.iter().zip(expected).map(|(a, b)| (a - b).abs()).collect();
    assert!(errors.iter().all(|&error| error < 1e-7));
    let error = world.allreduce_one(errors.into_iter().fold(0.0, f64::max), Max)?;
    println!("rank {}: within {error:.1e} after {iterations} iterations", world.rank());
    world.close()
}
