mod locks;
mod names;
