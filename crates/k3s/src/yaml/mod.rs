mod read;
#[cfg(test)]
mod tests;
mod write;

pub use read::{check_size, foreign_space, read, read_all};
pub use write::write;
