import { type HostPort, parseHostPorts } from '../net/hosts.ts';
import { originAddress, type Remote } from '../repo/git.ts';

export const PRESETS: Record<string, string[]> = {
  /** Filled from the workspace. */
  origin: [],
  npm: ['registry.npmjs.org', 'registry.yarnpkg.com'],
  pypi: ['pypi.org', 'files.pythonhosted.org'],
  cargo: ['index.crates.io', 'static.crates.io', 'crates.io'],
  go: ['proxy.golang.org', 'sum.golang.org'],
  maven: ['repo.maven.apache.org', 'repo1.maven.org', 'plugins.gradle.org', 'plugins-artifacts.gradle.org'],
};

/** GitHub serves LFS from these. They open whether or not the repository uses it, since a task could change that. */
const GITHUB_LFS = ['lfs.github.com', 'github-cloud.githubusercontent.com', 'github-cloud.s3.amazonaws.com'];

/** Turns `--allow` values, which the settings have checked, into hosts. */
export function allowedHosts(entries: string[], origin: Remote | undefined): HostPort[] {
  const lfs = origin?.host === 'github.com' ? GITHUB_LFS.map((host) => ({ host, port: 443 })) : [];
  return entries.flatMap((entry) => {
    if (entry === 'origin') return origin ? [originAddress(origin), ...lfs] : [];
    return parseHostPorts(Object.hasOwn(PRESETS, entry) ? (PRESETS[entry] ?? []) : [entry]);
  });
}
