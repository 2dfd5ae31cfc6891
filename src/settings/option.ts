import * as z from 'zod/mini';

/** Makes a path absolute, against the folder that the setting's source implies. */
export type ToPath = (path: string) => string;

export interface Option<T = unknown> {
  /** What the help shows after the flag. An option without it is a switch. */
  value?: string;
  env?: string[];
  /** For an option that repeats: what separates values in a variable. */
  split?: RegExp;
  help: string;
  /** Checks one value, given as text, and converts it. */
  read(toPath: ToPath): z.ZodMiniType<T, string>;
  /** The reverse of `read`, where `String` would not do. */
  write?(value: T): string;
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

type Item<T> = T extends (infer Element)[] ? Element : NonNullable<T>;

/** One option for each setting. That of a list reads one item. */
export type OptionsFor<Values> = { [Key in keyof Values]-?: Option<Item<Values[Key]>> };
