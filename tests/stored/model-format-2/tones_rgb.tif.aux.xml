<PAMDataset>
  <PAMRasterBand band="1">
    <Description>class</Description>
    <CategoryNames>
      <Category></Category>
      <Category>Deciduous</Category>
      <Category>Coniferous</Category>
      <Category>Other</Category>
    </CategoryNames>
  </PAMRasterBand>
</PAMDataset>
