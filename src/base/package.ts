import { dirname, join } from 'node:path';

declare const PACKAGE_VERSION: string;

/** Each of the host's programs lies directly in dist/. */
export const distDir = import.meta.dirname;

export function packageFile(...segments: string[]): string {
  return join(dirname(distDir), ...segments);
}

export function packageVersion(): string {
  return PACKAGE_VERSION;
}

/** The command line of one of the programs that esbuild.config.js builds. */
export function ownProgram(name: string): string[] {
  return [process.execPath, join(distDir, `${name}.cjs`)];
}

/** The launcher by absolute paths, as Agor's template should name it. */
export function launcherCommand(): string[] {
  return [process.execPath, packageFile('bin', 'agor-sandbox.cjs')];
}
