import { join } from 'node:path';
import { Exit, errorText, Failure } from '../base/failure.ts';
import { readText } from '../base/files.ts';
import { field, textField } from '../base/json.ts';
import { expandPath } from '../base/paths.ts';

export function agorConfigFile(agorHome: string): string {
  return join(agorHome, 'config.yaml');
}

/** `paths.data_home` from Agor's config.yaml, else Agor's home. YAML is parsed only if the key is there. */
export async function configuredDataHome(
  agorHome: string,
  home: string,
  parseYaml: (text: string) => Promise<unknown>,
) {
  const file = agorConfigFile(agorHome);
  try {
    const text = readText(file);
    const named = text?.includes('data_home')
      ? textField(field(await parseYaml(text), 'paths'), 'data_home')
      : undefined;
    return named === undefined ? agorHome : expandPath(named, home, agorHome);
  } catch (error) {
    throw new Failure(
      Exit.usage,
      `Agor's ${file} cannot be read: ${errorText(error)}.`,
      'Correct it, or pass --data-home.',
    );
  }
}
