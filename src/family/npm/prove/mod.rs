mod locks;
mod versions;
