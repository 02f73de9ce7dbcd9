import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readManifests } from '../../kube/manifest-files.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';

const map = (name: string) => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n`;
const object = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const TWO = `---\n# Source: chart\n---\n${map('a')}---\n${map('b')}---\n`;

async function read(files: Record<string, string | Buffer>, paths = Object.keys(files)) {
  const folder = scratchFolder('zonegate-manifests-');
  try {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder.path, name)), { recursive: true });
      writeFileSync(join(folder.path, name), content);
    }
    const { manifests, ignoredFiles } = await readManifests(paths, folder.path);
    return { objects: manifests.map((manifest) => manifest.object), ignoredFiles };
  } finally {
    await folder.remove();
  }
}

test.each([
  ['documents with empty ones between', TWO],
  ['CRLF and a byte order mark', `\ufeff${TWO.replaceAll('\n', '\r\n')}`],
  ['UTF-16', Buffer.from(`\ufeff${TWO}`, 'utf16le')],
  ['a JSON List', JSON.stringify({ kind: 'List', items: [object('a'), object('b')] }, null, '\t')],
])('reads %s', async (_, content) => {
  expect((await read({ 'in.yaml': content })).objects).toEqual([object('a'), object('b')]);
});

test('reads values as Kubernetes does', async () => {
  const values = 'spec: { mode: 0644, day: 2025-01-02, at: 1:30, flag: yes, n1: 1, n1: 2 }';
  const { objects } = await read({ 'in.yaml': map('a') + values });
  expect(objects[0].spec).toEqual({ mode: 420, day: '2025-01-02', at: '1:30', flag: true, n1: 2 });
});

test('reads a folder to its depth, and names the files that hold something else', async () => {
  const files = {
    'app/a.yaml': map('a'),
    'app/more/b.YML': map('b'),
    'app/values.yaml': 'replicas: 3',
    'app/kustomization.yaml': 'kind: Kustomization',
    'app/README.md': '# {',
  };
  expect(await read(files, ['app'])).toEqual({
    objects: [object('a'), object('b')],
    ignoredFiles: ['app/kustomization.yaml', 'app/values.yaml'],
  });
});

test.each([
  ['a: 1\n b: 2', /in\.yaml is not valid YAML: .* at line 1/],
  ['{{- if .Values.on }}\nkind: Pod\n{{- end }}', /Helm template, render it first/],
  [
    `${map('a')}---\napiVersion: v1\nkind: Pod\nmetadata: {}`,
    /Document 2 of in.yaml .*metadata.name/,
  ],
  ['# nothing yet\n', /no Kubernetes object in in\.yaml/],
])('refuses %j with the place and the cause', async (content, message) => {
  await expect(read({ 'in.yaml': content })).rejects.toThrow(message);
});

test('names a file that does not exist', async () => {
  await expect(read({}, ['gone.yaml'])).rejects.toThrow('Cannot read gone.yaml: no such file');
});
