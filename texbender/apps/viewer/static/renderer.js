// Draws packed meshes with WebGL 2. texturing/web_preview.py writes them, so that no glTF is parsed here.

import { fetched } from "./server.js";
import { FRAGMENT, VERTEX } from "./shaders.js";
import { dot, minus } from "./vectors.js";

const ATTRIBUTES = { positions: 3, normals: 3, colours: 4, uv0: 2, uv1: 2 }; // in the order of their locations
const MAPS = ["base_colour", "metallic_roughness", "normal", "emission", "occlusion"];
const DEPTH_RANGE = [0.02, 50]; // times the camera's distance

async function unpacked(address) {
  const data = await (await fetched(address)).arrayBuffer();
  const length = new DataView(data).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length)));
  const bytes = ([start, count]) => new Uint8Array(data, 4 + length + start, count);
  const asStored = { premultiplyAlpha: "none", colorSpaceConversion: "none" };
  const decoded = (place) => createImageBitmap(new Blob([bytes(place)]), asStored).catch(() => null);
  return { ...header, bytes, images: await Promise.all(header.images.map(decoded)) };
}

/** A mesh on the GPU. */
class Model {
  constructor(gl, { origin, scale, arrays, materials, images, bytes }) {
    Object.assign(this, { gl, origin, scale, materials, buffers: [], vertices: gl.createVertexArray() });
    gl.bindVertexArray(this.vertices);
    this.store(gl.ELEMENT_ARRAY_BUFFER, bytes(arrays.indices));
    Object.entries(ATTRIBUTES).forEach(([name, size], location) => {
      if (!arrays[name]) return;
      this.store(gl.ARRAY_BUFFER, bytes(arrays[name]));
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, size, gl.FLOAT, false, 0, 0);
    });
    this.textures = images.map((image) => image && this.textureOf(image));
  }

  store(target, data) {
    const { gl } = this;
    this.buffers.push(gl.createBuffer());
    gl.bindBuffer(target, this.buffers.at(-1));
    gl.bufferData(target, data, gl.STATIC_DRAW);
  }

  textureOf(image) {
    const { gl } = this;
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, image);
    gl.generateMipmap(gl.TEXTURE_2D);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR_MIPMAP_LINEAR);
    image.close();
    return texture;
  }

  free() {
    for (const buffer of this.buffers) this.gl.deleteBuffer(buffer);
    for (const texture of this.textures) this.gl.deleteTexture(texture);
    this.gl.deleteVertexArray(this.vertices);
  }
}

export class Renderer {
  /** Null if the browser has no WebGL 2. `onLoad` is called when a model has come. */
  static on(canvas, onLoad) {
    const gl = canvas.getContext("webgl2");
    return gl && new Renderer(gl, onLoad);
  }

  constructor(gl, onLoad) {
    Object.assign(this, { gl, onLoad, program: gl.createProgram(), locations: new Map(), hasDrawn: false });
    this.loads = new Map(); // by address: {model} or {failure}, or {} while it is on its way
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.SCISSOR_TEST);
    gl.depthFunc(gl.LEQUAL);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    gl.polygonOffset(-1, -4); // for tints, which lie on the surface
    gl.vertexAttrib4f(Object.keys(ATTRIBUTES).indexOf("colours"), 1, 1, 1, 1);
  }

  load(address) {
    if (!this.loads.has(address)) {
      const load = {};
      this.loads.set(address, load);
      unpacked(address)
        .then((pack) => this.loads.get(address) === load && (load.model = new Model(this.gl, pack)))
        .catch((error) => (load.failure = error.message))
        .then(this.onLoad);
    }
    return this.loads.get(address);
  }

  keepOnly(addresses) {
    for (const [address, { model }] of this.loads) {
      if (addresses.includes(address)) continue;
      model?.free();
      this.loads.delete(address);
    }
  }

  clear() {
    this.keepOnly([]);
    this.hasDrawn = false;
    this.gl.scissor(0, 0, this.gl.canvas.width, this.gl.canvas.height);
    this.gl.clear(this.gl.COLOR_BUFFER_BIT);
  }

  /** Draws a stage's `scene` from `eye`. Until its model has come, the last picture stays. */
  draw({ model, before, split, layers = [] }, eye) {
    const { gl } = this;
    const { width, height } = gl.canvas;
    const addresses = [model, before, ...layers.map(({ address }) => address)].filter(Boolean);
    const loads = addresses.map((address) => this.load(address));
    const modelAt = (address) => this.loads.get(address)?.model;
    this.keepOnly(addresses);
    if (modelAt(model)) {
      gl.viewport(0, 0, width, height);
      gl.scissor(0, 0, width, height);
      gl.depthMask(true);
      gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
      const edge = modelAt(before) ? Math.round(split * width) : 0;
      gl.scissor(0, 0, edge, height);
      if (edge) this.drawModel(modelAt(before), eye);
      gl.scissor(edge, 0, width - edge, height);
      this.drawModel(modelAt(model), eye);
      for (const { address, tint } of layers) if (modelAt(address)) this.drawModel(modelAt(address), eye, tint);
      this.hasDrawn = true;
    }
    return { isLoading: loads.some((load) => !load.model && !load.failure), failure: loads[0].failure };
  }

  uniform(name) {
    if (!this.locations.has(name)) this.locations.set(name, this.gl.getUniformLocation(this.program, name));
    return this.locations.get(name);
  }

  drawModel(model, { axes, position, distance, width, height, focal }, tint = null) {
    const { gl } = this;
    // The shader's unit is the camera's distance, so that a mesh of any size or place keeps its precision.
    const offset = axes.map((axis) => dot(axis, minus(model.origin, position)) / distance);
    gl.bindVertexArray(model.vertices);
    gl.uniformMatrix3fv(this.uniform("rotation"), true, axes.flat());
    gl.uniform4f(this.uniform("placing"), ...offset, model.scale / distance);
    gl.uniform4f(this.uniform("lens"), (2 * focal) / width, (2 * focal) / height, ...DEPTH_RANGE);
    gl.uniform4fv(this.uniform("tint"), tint ?? [0, 0, 0, 0]);
    this.setEnabled(gl.POLYGON_OFFSET_FILL, tint);
    for (const material of model.materials) {
      const isBlended = tint !== null || material.isBlended;
      this.setEnabled(gl.BLEND, isBlended);
      gl.depthMask(!isBlended);
      this.useMaterial(material, model.textures);
      gl.drawElements(gl.TRIANGLES, material.count, gl.UNSIGNED_INT, Uint32Array.BYTES_PER_ELEMENT * material.first);
    }
  }

  setEnabled(feature, isOn) {
    if (isOn) this.gl.enable(feature);
    else this.gl.disable(feature);
  }

  useMaterial(material, textures) {
    const { gl } = this;
    gl.uniform4fv(this.uniform("baseColour"), material.baseColour);
    gl.uniform3fv(this.uniform("emission"), material.emission);
    for (const name of ["metallic", "roughness", "normalScale", "cutoff", "isBlended"]) {
      gl.uniform1f(this.uniform(name), material[name]);
    }
    MAPS.forEach((role, slot) => {
      const map = material.maps[role];
      const texture = map ? textures[map.image] : null;
      gl.activeTexture(gl.TEXTURE0 + slot);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      gl.uniform1i(this.uniform(`maps[${slot}]`), slot);
      gl.uniform1i(this.uniform(`uvSets[${slot}]`), texture ? map.uvSet : -1);
      if (!texture) return;
      gl.uniformMatrix3x2fv(this.uniform(`uvTransforms[${slot}]`), true, map.transform.flat());
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, map.wrap[0]);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, map.wrap[1]);
      gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, map.isNearest ? gl.NEAREST : gl.LINEAR);
    });
  }
}
