import { type HostPort, parseHostPorts } from '../base/hosts.ts';
import type { Remote } from '../workspace/git.ts';

export const PRESETS: Record<string, string[]> = {
  /** Filled from the workspace. */
  origin: [],
  npm: ['registry.npmjs.org', 'registry.yarnpkg.com'],
  pypi: ['pypi.org', 'files.pythonhosted.org'],
  cargo: ['index.crates.io', 'static.crates.io', 'crates.io'],
  go: ['proxy.golang.org', 'sum.golang.org'],
  maven: ['repo.maven.apache.org', 'repo1.maven.org', 'plugins.gradle.org', 'plugins-artifacts.gradle.org'],
};

/** A sandbox has no SSH key, so an SSH origin is reached by HTTPS. */
export function originAddress({ protocol, host, port }: Remote): Required<HostPort> {
  if (protocol === 'ssh') return { host, port: 443 };
  return { host, port: port ?? { https: 443, http: 80, git: 9418 }[protocol] };
}

/** GitHub serves LFS from these. */
const GITHUB_LFS = ['lfs.github.com', 'github-cloud.githubusercontent.com', 'github-cloud.s3.amazonaws.com'];

/** Turns `--allow` values, which the settings have checked, into hosts. */
export function allowedHosts(entries: string[], origin: Remote | undefined, usesLfs: () => boolean): HostPort[] {
  const lfs = origin?.host === 'github.com' && usesLfs() ? GITHUB_LFS.map((host) => ({ host, port: 443 })) : [];
  return entries.flatMap((entry) => {
    if (entry === 'origin') return origin ? [originAddress(origin), ...lfs] : [];
    return parseHostPorts(Object.hasOwn(PRESETS, entry) ? (PRESETS[entry] ?? []) : [entry]);
  });
}
