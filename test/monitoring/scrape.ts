export interface Sample {
  name: string;
  labels: Record<string, string>;
  value: number;
}

export async function scrapeText({ httpUrl }: { httpUrl: string }): Promise<string> {
  return (await fetch(`${httpUrl}/metrics`)).text();
}

export function samplesIn(text: string): Sample[] {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = '', value]) => ({
    name,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="(.*?)"/g)].map((pair) => pair.slice(1))),
    value: Number(value),
  }));
}

/** The sum of the series that have these labels. Undefined where there is none. */
export async function valueOf(
  process: { httpUrl: string },
  name: string,
  labels: Record<string, string> = {},
): Promise<number | undefined> {
  const matching = samplesIn(await scrapeText(process)).filter(
    (sample) =>
      sample.name === name &&
      Object.entries(labels).every(([label, value]) => sample.labels[label] === value),
  );
  return matching.length === 0 ? undefined : matching.reduce((sum, { value }) => sum + value, 0);
}
