"""What a lens, a sensor and a camera's firmware do to the light."""

import cv2
import numpy as np


def develop(light: np.ndarray) -> np.ndarray:
    """Linear light to uint8, as a perfect camera would. A gamma of 2 stands for sRGB throughout the renderer."""
    return cv2.convertScaleAbs(np.sqrt(light.clip(0, 1)), alpha=255)


def random_sensor(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    gains = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.04, 3))
    image = develop(cv2.GaussianBlur(cv2.transform(light.clip(0, 3), np.diag(gains)), (0, 0), rng.uniform(0.4, 1.3)))
    noise = rng.standard_normal((*image.shape[:2], 3), np.float32)
    mixing = (np.eye(3) * rng.uniform(0.2, 1) + 0.5) * (0.3 + 4 * rng.random() ** 2)
    image = cv2.add(
        image, cv2.transform(cv2.GaussianBlur(noise, (3, 3), rng.uniform(0.3, 0.9)), mixing), dtype=cv2.CV_8U
    )
    if rng.random() < 0.6:
        sharpening = rng.uniform(0.2, 1.1)
        image = cv2.addWeighted(
            image, 1 + sharpening, cv2.GaussianBlur(image, (0, 0), rng.uniform(0.8, 2)), -sharpening, 0
        )
    if rng.random() < 0.7:
        jpeg = cv2.imencode(
            ".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 96))]
        )[1]
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return image
