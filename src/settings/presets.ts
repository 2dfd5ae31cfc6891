export const PRESETS: Record<string, string[]> = {
  /** Filled from the workspace. */
  origin: [],
  npm: ['registry.npmjs.org', 'registry.yarnpkg.com'],
  pypi: ['pypi.org', 'files.pythonhosted.org'],
  cargo: ['index.crates.io', 'static.crates.io', 'crates.io'],
  go: ['proxy.golang.org', 'sum.golang.org'],
  maven: ['repo.maven.apache.org', 'repo1.maven.org', 'plugins.gradle.org', 'plugins-artifacts.gradle.org'],
};

/** What to advise for HOST:PORT. A registry needs all the hosts of its preset. */
export function ruleFor(entry: string): string {
  return Object.keys(PRESETS).find((name) => PRESETS[name]?.some((host) => `${host}:443` === entry)) ?? entry;
}
