//! What "checked" means: where checks run, what they start from, and the evidence that they yield.

mod bases;
mod broken_base;
mod checks;
mod evidence;
mod git;
mod unsaved;
