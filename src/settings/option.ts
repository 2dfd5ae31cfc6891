import * as z from 'zod/mini';

/** Makes a path absolute, against the folder that the setting's source implies. */
export type ToPath = (path: string) => string;

export interface Option<T = unknown> {
  /** Its flag, where that is not its name in kebab case. */
  flag?: string;
  /** It is needed before the repository is known, so it cannot differ between repositories. */
  isGeneral?: boolean;
  /** What the help shows after the flag. An option without it is a switch. */
  value?: string;
  env?: string[];
  /** For an option that repeats: what separates values in a variable. */
  split?: RegExp;
  help: string;
  /** As it would be typed. */
  default?: string;
  /** Checks one value, given as text, and converts it. */
  read(toPath: ToPath): z.ZodMiniType<T, string>;
  /** The reverse of `read`, where `String` would not do. */
  write?(value: T): string;
  /** What may be printed of a value as it was typed. */
  show?(text: string): string;
}

export function converted<T>(convert: (text: string) => T | undefined, rule: string): z.ZodMiniType<T, string> {
  return z.transform((text: string, { issues }) => {
    const value = convert(text);
    if (value === undefined) issues.push({ code: 'custom', message: rule, input: text });
    return value as T;
  });
}

export const matching = (pattern: RegExp, rule: string) => () =>
  converted((text) => (pattern.test(text) ? text : undefined), rule);

const SWITCH_WORDS = new Map([
  ...['1', 'true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['0', 'false', 'no', 'off'].map((word) => [word, false] as const),
]);

export const onOff = () => converted((text) => SWITCH_WORDS.get(text.toLowerCase()), 'must be true or false');
export const path = (toPath: ToPath) =>
  converted((text) => (text.includes('\0') ? undefined : toPath(text)), 'must be a path');
export const oneOf =
  <T extends string>(...choices: T[]) =>
  () =>
    converted((text) => choices.find((choice) => choice === text), `must be one of ${choices.join(', ')}`);

type ValueOf<Entry> = Entry extends { read(toPath: ToPath): z.ZodMiniType<infer Value, string> } ? Value : never;
type AlwaysSet = { default: string } | { split: RegExp };

/** The settings that a table describes. One that repeats is a list, and one without a default may be missing. */
export type ValuesOf<Table> = {
  [Key in keyof Table as Table[Key] extends AlwaysSet ? Key : never]: Table[Key] extends { split: RegExp }
    ? ValueOf<Table[Key]>[]
    : ValueOf<Table[Key]>;
} & { [Key in keyof Table as Table[Key] extends AlwaysSet ? never : Key]?: ValueOf<Table[Key]> };
