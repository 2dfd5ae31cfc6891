/* What a model's id says of it. USAi's ids follow no one pattern, and none is spelled as its vendor spells it. */

interface Traits {
  /** Only a model of its own family stands in for another. */
  family: string;
  /** The words that tell the models of one version apart, such as `sol` or `mini`. */
  tier: string;
  /** 4.5 is 405. */
  version: number;
  isSmall: boolean;
}

export interface Limits {
  context: number;
  output: number;
}

/** A date, a revision such as `v2`, and what says only how a model is served. */
const NOT_OF_THE_MODEL = /20\d\d-?\d\d-?\d\d|v\d+(:\d+)?$|\[1m\]|default|latest|guardrails/g;
const BEST_FAMILIES_FIRST = ['opus', 'sonnet', 'gpt', 'gemini', 'haiku'];

/** USAi publishes no limits, so these are low enough for every model from that version on. The first match counts. */
const LIMITS = [
  { family: /opus|sonnet|haiku|claude/, since: 405, context: 200_000, output: 64_000 },
  { family: /opus|sonnet/, since: 400, context: 200_000, output: 32_000 },
  { family: /gpt/, since: 500, context: 272_000, output: 64_000 },
  { family: /gemini/, since: 205, context: 1_000_000, output: 64_000 },
];
const LOWEST_LIMITS: Limits = { context: 128_000, output: 8192 };

function familyOf(name: string, words: string[]): string {
  if (/gpt|codex|^o\d/.test(name)) return 'gpt';
  return /opus|sonnet|haiku/.exec(name)?.[0] ?? words[0] ?? '';
}

function traitsOf(model: string): Traits {
  const name = model.toLowerCase().replace(NOT_OF_THE_MODEL, '');
  const words: string[] = name.match(/[a-z]+|\d+b?/g) ?? [];
  const isVersion = (word: string) => /^\d{1,2}$/.test(word);
  const [major = 0, minor = 0] = words.filter(isVersion).map(Number);
  const tier = words.filter((word) => !isVersion(word)).sort();
  return {
    family: familyOf(name, words),
    tier: tier.join(' '),
    version: major * 100 + minor,
    isSmall: words.some((word) => /^(haiku|mini|nano|luna|flash)$/.test(word)),
  };
}

/** Sorts by the first score, then by the next, highest first. The id settles a tie, as USAi's list has no order. */
function ranked(models: string[], scoresOf: (traits: Traits) => (number | boolean)[]): string[] {
  return [...models].sort((a, b) => {
    const ofB = scoresOf(traitsOf(b));
    const gaps = scoresOf(traitsOf(a)).map((score, at) => Number(ofB[at]) - Number(score));
    return gaps.find((gap) => gap !== 0) ?? a.localeCompare(b, 'en');
  });
}

export function isSameModel(one: string, other: string): boolean {
  const [a, b] = [traitsOf(one), traitsOf(other)];
  return a.tier === b.tier && a.version === b.version;
}

export function isSmallModel(model: string): boolean {
  return traitsOf(model).isSmall;
}

/** The listed models that can chat, the most capable first. */
export function chatModels(listed: string[]): string[] {
  const placeOf = (family: string) => [...BEST_FAMILIES_FIRST].reverse().indexOf(family);
  return ranked(
    listed.filter((model) => !/embed|cohere.(english|multilingual)/i.test(model)),
    ({ family, version, isSmall }) => [placeOf(family) >= 0, !isSmall, placeOf(family), version],
  );
}

/** The listed model of the family of `asked` that is nearest to it: in tier, then in version, or else the newest. */
export function nearestModel(asked: string, listed: string[]): string | undefined {
  if (listed.includes(asked)) return asked;
  const wanted = traitsOf(asked);
  return ranked(
    chatModels(listed).filter((model) => traitsOf(model).family === wanted.family),
    ({ tier, isSmall, version }) => [
      tier === wanted.tier,
      isSmall === wanted.isSmall,
      version === wanted.version,
      version,
    ],
  )[0];
}

/** In tokens. */
export function limitsOf(model: string): Limits {
  const { family, version } = traitsOf(model);
  const { context, output } = LIMITS.find((row) => row.family.test(family) && version >= row.since) ?? LOWEST_LIMITS;
  return { context, output };
}
