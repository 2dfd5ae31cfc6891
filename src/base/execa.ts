// Imported on demand by spawn.ts. Naming the one export keeps the rest of the package out of the bundle.
export { execa } from 'execa';
